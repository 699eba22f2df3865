"""The memory that a plan predicts, against the peak that real training steps allocate on this CPU.

    python -m benchmarks.speed.step_memory [--out benchmarks/results/step_memory.csv]

The peak is the most bytes of tensors alive at once, from building the model through an update, as torch's profiler
records them. The steps are in fp32, which every CPU runs natively.
A GPU's own overhead, and its allocator's fragmentation, are left to the 15% that a plan does not use.
"""

import argparse
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks.speed.report import report
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS, random_batch
from chinese_electra.pretraining.dry_run import plan_for_gpus
from chinese_electra.pretraining.gpus import parse_gpus
from chinese_electra.pretraining.presets import customise, preset_settings
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Execution, Stepper

CASES = (
    ("tiny", "fast", {"micro_batch": 16}),
    ("small", "fast", {"micro_batch": 2}),
    ("small", "fast", {"micro_batch": 2, "activation_checkpointing": True}),
    ("base", "paper", {"micro_batch": 1, "seq_len": 128, "dropout": 0}),
)


def predicted_bytes(settings: Settings) -> int:
    return plan_for_gpus(settings, Path("no run"), *parse_gpus("H100")).tuned.needed_bytes


def allocated_bytes(settings: Settings) -> int:
    """The second micro-batch runs beside the first one's gradients. The optimiser's state exists from the start."""
    assert settings.micro_batch
    execution = Execution(settings.precision, settings.micro_batch, bool(settings.activation_checkpointing))
    device = torch.device("cpu")
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        stepper = Stepper(build_objective(settings), settings, execution, MADE_UP_SPECIAL_IDS)
        stepper.step(random_batch(settings, 2 * settings.micro_batch, device), 1)
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


def compare(preset: str, recipe: str, changes: dict[str, Any]) -> dict[str, Any]:
    changes = {"precision": "fp32", "batch_size": 2 * changes["micro_batch"], **changes}
    settings = customise(preset_settings(preset, recipe, 21128), changes)
    predicted, allocated = predicted_bytes(settings), allocated_bytes(settings)
    shown = ("preset", "recipe", "precision", "micro_batch", "seq_len")
    return {name: getattr(settings, name) for name in shown} | {
        "activation_checkpointing": bool(settings.activation_checkpointing),
        "predicted_megabytes": round(predicted / 1e6),
        "allocated_megabytes": round(allocated / 1e6),
        "ratio": round(predicted / allocated, 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path)
    out = parser.parse_args().out
    report([compare(*case) for case in CASES], out)
