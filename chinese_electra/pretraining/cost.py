"""A run's tokens and FLOPs, known before any step is taken, and the peak FLOP/s that MFU is measured against."""

import time
from bisect import bisect_left
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache

import torch

from chinese_electra.model.devices import DTYPES
from chinese_electra.model.kernels import product
from chinese_electra.model.networks import FORWARD, encoder_macs
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.gpus import find_gpu
from chinese_electra.pretraining.optimizer import optimizer_flops
from chinese_electra.pretraining.phases import phases
from chinese_electra.pretraining.settings import OptimizerConfig, RampConfig, Settings


@dataclass(frozen=True)
class ComputeCost:
    tokens: int
    model_flops: int
    flops: int
    """Includes the optimiser's matrix products, which MFU leaves out."""


@lru_cache(maxsize=64)
def _weightless_objective(settings: Settings) -> Objective:
    """Cached: building is slow even on the meta device, and a study costs each seed and learning rate of each arm."""
    with torch.device("meta"):
        return build_objective(settings)


class RunCost:
    def __init__(self, settings: Settings) -> None:
        # A shallow copy, since setting the stage must not change the cached objective.
        objective = copy(_weightless_objective(replace(settings, steps=0, seed=0, optimizer=OptimizerConfig(0, 0))))
        self._objective, self._steps = objective, settings.steps
        self._phase_costs, self._teacher_costs = [], []
        for phase in phases(settings):
            objective.stage = phase.stage
            length = phase.seq_len
            flops = phase.batch_size * objective.flops_per_sequence(length, settings.masking.slots(length))
            cost = ComputeCost(phase.batch_size * length, flops, flops + optimizer_flops(objective, settings.optimizer))
            self._phase_costs.append((phase.steps, cost))
            if objective.needs_teacher:  # later passes read its hidden states from disk
                flops = phase.batch_size * FORWARD * encoder_macs(settings.distillation.teacher_config, length)
                self._teacher_costs.append((phase.steps[: phase.distinct_batches], ComputeCost(0, flops, flops)))

    @property
    def weights(self) -> int:
        """Those that are trained."""
        return sum(weight.numel() for weight in self._objective.parameters() if weight.requires_grad)

    @property
    def table_bytes(self) -> int:
        """What a checkpoint holds beside the weights: counts and targets that were taken from the corpus."""
        return sum(table.nbytes for table in self._objective.parameters() if not table.requires_grad)

    @property
    def last_step(self) -> ComputeCost:
        return self._phase_costs[-1][1]

    @property
    def whole(self) -> ComputeCost:
        return self.between(0, self._steps)

    def between(self, start: int, stop: int) -> ComputeCost:
        costs = [*self._phase_costs, *self._teacher_costs]
        parts = [(bisect_left(steps, stop) - bisect_left(steps, start), cost) for steps, cost in costs]
        return ComputeCost(
            sum(count * cost.tokens for count, cost in parts),
            sum(count * cost.model_flops for count, cost in parts),
            sum(count * cost.flops for count, cost in parts),
        )


def step_cost(settings: Settings) -> ComputeCost:
    """The cost of one step at the full sequence length. A teacher's is left out, as it is from a timed step."""
    return RunCost(replace(settings, ramp=RampConfig())).last_step


def steps_for(settings: Settings, measure: str, budget: float) -> int:
    """How many steps spend `budget` of `tokens` or `flops`. Phases are shares of a run, so the cost is linear."""
    many = 1_000_000
    return round(budget * many / getattr(RunCost(replace(settings, steps=many)).whole, measure))


def peak_flops(device: torch.device, precision: str) -> tuple[float, str]:
    """Return the device's peak FLOP/s, and the source of that number."""
    if device.type == "cuda" and precision != "fp32" and (gpu := find_gpu(torch.cuda.get_device_name(device))):
        return gpu.teraflops * 1e12, "data sheet"
    return matmul_ceiling(device, precision), "measured matrix product"


def matmul_ceiling(
    device: torch.device, precision: str, seconds: float = 0.03, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The sustained FLOP/s of square matrix products at the best size, with the library that our layers use."""
    best = 0.0
    for size in (4096, 8192) if device.type == "cuda" else (256, 512, 1024):
        left, right = torch.rand(2, size, size, device=device).to(DTYPES[precision])
        product(left, right)  # the first call builds its kernel
        synchronize(device)
        started, count = clock(), 0
        while count == 0 or clock() - started < seconds:
            product(left, right)
            synchronize(device)
            count += 1
        best = max(best, 2 * size**3 * count / (clock() - started))
        if best < 1e10:
            break  # emulated: a larger size would only take longer
    return best


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
