"""Time an ELECTRA step against the same step in stock Transformers classes, and against the matmul ceiling.

    python -m benchmarks.speed.pretrain_step [--preset small base] [--out benchmarks/results/pretrain_step.csv]

Each arm lives in its own process, so that its peak memory is its own, and the arms take steps in turn, so that noise
falls on all alike. With one thread the clock is CPU time; otherwise it is wall time.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed.report import report
from chinese_electra.model.devices import default_device, describe_device, has_native_bf16
from chinese_electra.model.kernels import ONEDNN_SWITCH, onednn_is_faster
from chinese_electra.objectives.config import WITHOUT_AUXILIARY_LOSSES
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS, random_batch
from chinese_electra.pretraining.cost import matmul_ceiling, step_cost, synchronize
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.presets import customise, preset_settings
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Execution, Stepper

VOCABULARY_SIZE = 21128
CPU_BATCH_SIZES = {"tiny": 16, "small": 32, "base": 4}


@dataclass(frozen=True)
class Arm:
    name: str
    recipe: str = "paper"
    stock_attention: str | None = None
    onednn: bool = True
    compile: bool = False


@dataclass(frozen=True)
class Case:
    preset: str
    batch_size: int
    length: int
    precision: str
    threads: int

    def settings(self, recipe: str) -> Settings:
        changes = {"batch_size": self.batch_size, "seq_len": self.length}
        same_losses = WITHOUT_AUXILIARY_LOSSES  # as the stock classes have
        return customise(preset_settings(self.preset, recipe, VOCABULARY_SIZE), changes | same_losses)

    @property
    def clock(self) -> Callable[[], float]:
        return time.process_time if self.threads == 1 and default_device().type == "cpu" else time.perf_counter


_worker: dict[str, Any] = {}


def _start_arm(case: Case, arm: Arm) -> None:
    # Every arm imports Transformers' model code, so that the processes start at the same size.
    from transformers import ElectraForPreTraining  # noqa: F401

    from benchmarks.speed.stock_step import StockStepper

    torch.set_num_threads(case.threads)
    os.environ[ONEDNN_SWITCH] = str(int(arm.onednn))
    settings, device = case.settings(arm.recipe), default_device()
    objective: Any = build_objective(settings)
    initialise(objective, settings, None)
    objective.to(device)
    if arm.stock_attention:
        _worker["stepper"] = StockStepper(objective, settings, case.precision, arm.stock_attention, arm.compile)
    else:
        execution = Execution(case.precision, case.batch_size, compile=arm.compile)
        _worker["stepper"] = Stepper(objective, settings, execution, MADE_UP_SPECIAL_IDS)
    _worker["batch"] = random_batch(settings, case.batch_size, device)


def _time_step(case: Case) -> float:
    """Each turn opens with an untimed step: after standing idle, an arm's caches and pages are cold."""
    device = default_device()
    _worker["stepper"].step(_worker["batch"], 1)
    synchronize(device)
    started = case.clock()
    loss = _worker["stepper"].step(_worker["batch"], 1)["loss"]
    synchronize(device)
    seconds = case.clock() - started
    if not loss.isfinite():
        raise RuntimeError("the loss is not finite")
    return seconds


def _peak_bytes() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _release_gpu_memory() -> None:
    torch.cuda.empty_cache()


def compare(case: Case, arms: Sequence[Arm], rounds: int) -> list[dict[str, Any]]:
    """The first arm is the baseline of the ratios."""
    device = default_device()
    torch.set_num_threads(case.threads)
    timings: dict[Arm, list[float]] = {arm: [] for arm in arms}
    ceilings = dict.fromkeys((arm.onednn for arm in arms), 0.0)
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = {arm: stack.enter_context(ProcessPoolExecutor(1, context, _start_arm, (case, arm))) for arm in arms}
        wait([worker.submit(_peak_bytes) for worker in workers.values()])  # they start together, before any is timed
        for _ in range(rounds):
            for arm, worker in workers.items():
                timings[arm].append(worker.submit(_time_step, case).result())
                worker.submit(_release_gpu_memory).result()
            for onednn, best in ceilings.items():
                os.environ[ONEDNN_SWITCH] = str(int(onednn))
                ceilings[onednn] = max(best, matmul_ceiling(device, case.precision, 0.3, case.clock))
        memory = {arm: worker.submit(_peak_bytes).result() for arm, worker in workers.items()}

    seconds = {arm: statistics.median(timings[arm]) for arm in arms}
    best_stock = min(seconds[arm] for arm in arms if arm.stock_attention)
    return [
        {
            "preset": case.preset,
            "batch": f"{case.batch_size}x{case.length}",
            "precision": case.precision,
            "arm": arm.name,
            "seconds": round(seconds[arm], 4),
            "tokens_per_second": round(case.batch_size * case.length / seconds[arm]),
            "speed_ratio": round(seconds[arms[0]] / seconds[arm], 2),
            "against_best_stock": round(best_stock / seconds[arm], 2),
            "model_gigaflops": round(step_cost(case.settings(arm.recipe)).model_flops / seconds[arm] / 1e9),
            "ceiling_gigaflops": round(ceilings[arm.onednn] / 1e9),
            "ceiling_share": round(
                step_cost(case.settings(arm.recipe)).model_flops / seconds[arm] / ceilings[arm.onednn], 3
            ),
            "peak_megabytes": round(memory[arm] / 1e6),
            "memory_ratio": round(memory[arm] / memory[arms[0]], 2),
            "hardware": describe_device(device),
        }
        for arm in arms
    ]


def cpu_arms(precision: str, with_compile: bool) -> list[Arm]:
    """`ours` and the stock arms have equal settings. `fast` has no dropout, and Muon, so it is not like for like."""
    arms = [Arm("stock", stock_attention="sdpa"), Arm("ours")]
    if precision == "bf16":  # in fp32 with dropout, both kinds of stock attention take the same unfused path
        arms.insert(1, Arm("stock, eager attention", stock_attention="eager"))
    if precision == "fp32" and onednn_is_faster(torch.float32):
        arms += [
            Arm("ours, without oneDNN", onednn=False),
            Arm("ours, fast recipe, without oneDNN", "fast", onednn=False),
        ]
    arms.append(Arm("ours, fast recipe", "fast"))
    return [*arms, Arm("ours, fast recipe, compiled", "fast", compile=True)] if with_compile else arms


def main() -> None:
    native = ["fp32", "bf16"] if has_native_bf16(default_device()) else ["fp32"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", nargs="+", choices=CPU_BATCH_SIZES, default=["small"])
    parser.add_argument("--precision", nargs="+", choices=["fp32", "bf16"], default=native)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="add a compiled arm in bf16; needs a C++ compiler")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    rows = []
    for preset in options.preset:
        for precision in options.precision:
            case = Case(preset, CPU_BATCH_SIZES[preset], 128, precision, options.threads)
            arms = cpu_arms(precision, options.compile and precision == "bf16")
            # At the small batch of base that a CPU can time, `fast` would only measure Muon's fixed cost.
            rows += compare(case, [arm for arm in arms if preset != "base" or arm.recipe == "paper"], options.rounds)
    report(rows, options.out)


if __name__ == "__main__":
    main()
