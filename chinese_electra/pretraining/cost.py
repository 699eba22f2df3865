"""A run's compute: its phases, their tokens and FLOPs, and the peak FLOP rate of the device."""

import re
import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import torch

from chinese_electra.model.devices import DTYPES
from chinese_electra.model.kernels import product
from chinese_electra.objectives.base import Objective, Stage
from chinese_electra.pretraining.building import build_objective
from chinese_electra.pretraining.optimizer import optimizer_flops
from chinese_electra.pretraining.settings import OptimizerConfig, RampConfig, Settings

# --- Cut a run into stretches of steps that are alike: in the shape of their batches, and in which networks learn.


@dataclass(frozen=True)
class Phase:
    steps: range
    rows: int
    length: int
    first_row: int
    """Rows are numbered through the whole run."""
    stage: Stage
    stage_steps: range
    """Each stage has a whole schedule of its own."""


def phases(settings: Settings) -> list[Phase]:
    """The last has the batch that the settings name, unless a ramp covers the whole run."""
    steps, ramp, detection = settings.steps, settings.ramp, settings.detection
    short_until = round(ramp.short_rows_share * steps)
    two_stages = settings.detects and detection.training == "two-stage"
    switch = round(detection.generator_stage_share * steps) * two_stages
    found, first_row = [], 0
    for start, stop in pairwise(sorted({0, short_until, switch, steps})) if steps else [(0, 0)]:
        length = min(ramp.short_row, settings.seq_len) if start < short_until else settings.seq_len
        rows = settings.batch_size * settings.seq_len // length  # shorter rows keep the tokens of an update
        stage: Stage = "generator" if start < switch else "discriminator" if two_stages else "all"
        stage_steps = range(switch) if start < switch else range(switch, steps)
        found.append(Phase(range(start, stop), rows, length, first_row, stage, stage_steps))
        first_row += rows * (stop - start)
    return found


# --- The tokens and FLOPs of a run's steps, known before any is taken.


@dataclass(frozen=True)
class ComputeCost:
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
        objective = copy(_weightless_objective(replace(settings, steps=0, seed=0, optimizer=OptimizerConfig(0, 0))))
        self._objective, self._steps, self._each = objective, settings.steps, []
        for phase in phases(settings):
            objective.stage = phase.stage
            flops = phase.rows * objective.flops_per_sequence(phase.length, settings.masking.slots(phase.length))
            cost = ComputeCost(phase.rows * phase.length, flops, flops + optimizer_flops(objective, settings.optimizer))
            self._each.append((phase.steps, cost))

    @property
    def weights(self) -> int:
        return sum(weight.numel() for weight in self._objective.parameters())

    @property
    def last_step(self) -> ComputeCost:
        return self._each[-1][1]

    @property
    def whole(self) -> ComputeCost:
        return self.between(0, self._steps)

    def between(self, start: int, stop: int) -> ComputeCost:
        parts = [(len(range(max(start, steps.start), min(stop, steps.stop))), cost) for steps, cost in self._each]
        return ComputeCost(
            sum(count * cost.tokens for count, cost in parts),
            sum(count * cost.model_flops for count, cost in parts),
            sum(count * cost.flops for count, cost in parts),
        )


def step_cost(settings: Settings) -> ComputeCost:
    """Of a step with the full batch and length."""
    return RunCost(replace(settings, ramp=RampConfig())).last_step


def steps_for(settings: Settings, measure: str, budget: float) -> int:
    """How many steps spend `budget` of `tokens` or `flops`. Phases are shares of a run, so the cost is linear."""
    many = 1_000_000
    return round(budget * many / getattr(RunCost(replace(settings, steps=many)).whole, measure))


# --- The FLOP rate that utilisation (MFU) is measured against.

# Dense 16-bit rates from NVIDIA's data sheets. The first name found in the device's wins.
_DATA_SHEET_TERAFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H200 NVL": 835, "H100": 989, "H200": 989, "A100": 312}


def peak_flops(device: torch.device, precision: str) -> tuple[float, str]:
    """Return the rate and where it comes from."""
    if device.type == "cuda" and precision != "fp32":
        name = torch.cuda.get_device_name(device)
        for model, teraflops in _DATA_SHEET_TERAFLOPS.items():
            if re.search(rf"\b{model}\b", name) and "MIG" not in name:
                return teraflops * 1e12, "data sheet"
    return matmul_ceiling(device, precision), "measured matrix product"


def matmul_ceiling(
    device: torch.device, precision: str, seconds: float = 0.03, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The FLOPs a second that a run of square products sustains, at the best size, by our layers' library."""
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
