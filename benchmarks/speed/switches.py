"""Time the default update on one CPU core as the switches are turned on, one more in each arm, beside `lean`'s.

    python -m benchmarks.speed.switches [--preset tiny small] [--out benchmarks/results/switches.csv]

The arms share a process and take steps in turn, so that noise falls on all alike. The clock is CPU time.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed.pretrain_step import VOCABULARY_SIZE
from benchmarks.speed.report import report
from chinese_electra.common.machine import reusing_freed_memory
from chinese_electra.model.devices import describe_device
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS, random_batch
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.presets import DEFAULT_RECIPE, customise, preset_settings
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Execution, Stepper

CPU = torch.device("cpu")
BATCH_SIZE, LENGTH = 32, 128
ARMS: dict[str, dict[str, Any]] = {
    "uncompiled": {},
    "+ compile, bf16_residual": {"compile": True, "bf16_residual": True},
    "+ compile_loss, pad_vocabulary": {"compile_loss": True, "pad_vocabulary": True},
    "+ micro_batch=32": {"micro_batch": BATCH_SIZE},
    "+ compile_muon": {"compile_muon": True},
    "+ compile_heads": {"compile_heads": True},
}


def new_stepper(settings: Settings, execution: Execution) -> Stepper:
    objective = build_objective(settings)
    initialise(objective, settings, None)
    return Stepper(objective, settings, execution, MADE_UP_SPECIAL_IDS)


def compare(preset: str, vocabulary_size: int, rounds: int) -> list[dict[str, Any]]:
    settings, lean = (
        customise(preset_settings(preset, recipe, vocabulary_size), {"batch_size": BATCH_SIZE, "seq_len": LENGTH})
        for recipe in (DEFAULT_RECIPE, "lean")
    )
    execution, batch = Execution("bf16", BATCH_SIZE // 2), random_batch(settings, BATCH_SIZE, CPU)
    steppers = {"lean, uncompiled": new_stepper(lean, execution)}
    for name, changes in ARMS.items():
        execution = replace(execution, **changes)
        steppers[name] = new_stepper(settings, execution)

    timings: dict[str, list[float]] = {name: [] for name in steppers}
    for step in range(rounds + 1):
        for name, stepper in steppers.items():
            started = time.process_time()
            stepper.step(batch, step)
            if step:  # the first compiles
                timings[name].append(time.process_time() - started)
    return [
        {
            "preset": preset,
            "batch": f"{BATCH_SIZE}x{LENGTH}",
            "vocabulary": vocabulary_size,
            "arm": name,
            "seconds": round(statistics.median(seconds), 4),
            "speed_ratio": round(_median_ratio(timings["uncompiled"], seconds), 2),
            "hardware": describe_device(CPU),
        }
        for name, seconds in timings.items()
    ]


def _median_ratio(baseline: Sequence[float], others: Sequence[float]) -> float:
    return statistics.median(first / second for first, second in zip(baseline, others, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", nargs="+", default=["tiny", "small"])
    parser.add_argument("--vocabulary", type=int, default=VOCABULARY_SIZE)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with reusing_freed_memory():
        rows = [row for preset in options.preset for row in compare(preset, options.vocabulary, options.rounds)]
    report(rows, options.out)


if __name__ == "__main__":
    main()
