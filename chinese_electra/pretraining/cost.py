"""The tokens and FLOPs of a run's steps, known before any is taken."""

from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache

import torch

from chinese_electra.objectives.base import Objective
from chinese_electra.pretraining.building import build_objective
from chinese_electra.pretraining.optimizer import optimizer_flops
from chinese_electra.pretraining.phases import phases
from chinese_electra.pretraining.settings import Optimizer, Ramp, Settings


@dataclass(frozen=True)
class Cost:
    tokens: int
    model_flops: int
    flops: int
    """With the optimiser's matrix products, which MFU leaves out."""


@lru_cache(maxsize=64)
def _weightless_objective(settings: Settings) -> Objective:
    """Building is slow even so, and a study costs each arm for every seed, rate and length."""
    with torch.device("meta"):
        return build_objective(settings)


class RunCost:
    def __init__(self, settings: Settings) -> None:
        # A shallow copy, since setting the stage must not reach the others who hold the cached one.
        objective = copy(_weightless_objective(replace(settings, steps=0, seed=0, optimizer=Optimizer(0, 0))))
        self._objective, self._steps, self._each = objective, settings.steps, []
        for phase in phases(settings):
            objective.stage = phase.stage
            flops = phase.rows * objective.flops_per_row(phase.length, settings.masking.slots(phase.length))
            cost = Cost(phase.rows * phase.length, flops, flops + optimizer_flops(objective, settings.optimizer))
            self._each.append((phase.steps, cost))

    @property
    def weights(self) -> int:
        return sum(weight.numel() for weight in self._objective.parameters())

    @property
    def last_step(self) -> Cost:
        return self._each[-1][1]

    @property
    def whole(self) -> Cost:
        return self.between(0, self._steps)

    def between(self, start: int, stop: int) -> Cost:
        parts = [(len(range(max(start, steps.start), min(stop, steps.stop))), cost) for steps, cost in self._each]
        return Cost(
            sum(count * cost.tokens for count, cost in parts),
            sum(count * cost.model_flops for count, cost in parts),
            sum(count * cost.flops for count, cost in parts),
        )


def step_cost(settings: Settings) -> Cost:
    """Of a step with the full batch and length."""
    return RunCost(replace(settings, ramp=Ramp())).last_step


def steps_for(settings: Settings, measure: str, budget: float) -> int:
    """How many steps spend `budget` of `tokens` or `flops`. Phases are shares of a run, so the cost is linear."""
    many = 1_000_000
    return round(budget * many / getattr(RunCost(replace(settings, steps=many)).whole, measure))
