"""Estimate the time of a bf16 update on an H100, from the kernels that the real step would launch. Needs no GPU.

    python -m benchmarks.speed.estimate [PRESET:RECIPE:GPUS ...] [--parts] [--out benchmarks/results/gpu_estimate.csv]

A kernel takes the longest of its FLOPs over a rate, its bytes over a bandwidth, and 2 microseconds. An update takes the
longer of its kernels and their launches. Communication and the loader are left out. Nothing here is a measurement.
"""

import argparse
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from benchmarks.speed.fake_gpu import GPU, Kernel, fake_h100
from benchmarks.speed.pretrain_step import VOCABULARY_SIZE
from benchmarks.speed.report import report
from chinese_electra.model.kernels import reset_compiler
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import SequenceBatch
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining import autotune, muon
from chinese_electra.pretraining.cost import step_cost
from chinese_electra.pretraining.presets import preset_settings
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Execution, Stepper, autocast

PEAK_FLOPS = 989e12
SHORTEST_KERNEL = 2e-6
MICRO_BATCH = 128
# Assumed, near the published rates for heads of 64 at length 512.
ATTENTION_FLOPS = {"attention forward": 330e12, "attention backward": 260e12}
ATTENTION_SPEED_WITH_DROPOUT = 0.75


class Rates(NamedTuple):
    flops: float
    bytes: float
    launch_seconds: float


RATES = {"low": Rates(800e12, 3.0e12, 5e-6), "high": Rates(650e12, 2.5e12, 12e-6)}
"""For the low time and for the high one."""


class Update(NamedTuple):
    passes: list[Kernel]
    """Of all the micro-batches."""
    rest: list[Kernel]


def seconds(kernel: Kernel, rates: Rates) -> float:
    flops = ATTENTION_FLOPS.get(kernel.kind, rates.flops) * (ATTENTION_SPEED_WITH_DROPOUT if kernel.has_dropout else 1)
    return max(kernel.flops / flops, kernel.bytes / rates.bytes, kernel.launches * SHORTEST_KERNEL)


def update_seconds(update: Update, rates: Rates, graphed: bool) -> float:
    launched = update.rest if graphed else update.passes + update.rest
    on_device = sum(seconds(kernel, rates) for kernel in update.passes + update.rest)
    return max(on_device, rates.launch_seconds * sum(kernel.launches for kernel in launched))


def trace(settings: Settings, execution: Execution, gpus: int) -> Update:
    """The second micro-batch, which adds to the gradients of the first, stands for all that follow."""

    def name_of(function: Any, first: Any, *_: Any) -> str:
        if function.__name__ == "forward":
            return "encoder" if first.up.in_features == settings.model.hidden else "generator's layers"
        module = function.__module__.rpartition(".")[2]
        return {"muon": "Muon", "vocabulary_loss": "vocabulary losses"}.get(module, "compiled heads and embeddings")

    def one_share(function: Any, matrices: torch.Tensor) -> torch.Tensor:
        function(matrices[: math.ceil(len(matrices) / gpus)])
        return matrices.clone()

    batch_size = settings.batch_size // gpus
    reset_compiler()
    with fake_h100(name_of) as log, patch.object(muon, "_across_processes", one_share):
        objective = build_objective(settings)
        ids = torch.empty(batch_size, settings.seq_len, dtype=torch.long)
        batch = SequenceBatch(ids, ids.clone(), ids.bool(), ids[:, 0].clone())
        stepper = Stepper(objective, settings, replace(execution, cuda_graphs=False), autotune.MADE_UP_SPECIAL_IDS)
        stepper.optimizer._muon = replace(stepper.optimizer._muon, sharded=execution.shard_muon)

        log.part, log.kernels = "masking", []
        masked = objective.mask(batch, settings.masking, autotune.MADE_UP_SPECIAL_IDS)
        size, micro_batches = UpdateSize(ids.numel(), masked.weights.sum()), masked.split(execution.micro_batch)
        masking, passes = log.kernels, []
        for micro_batch in micro_batches[:2]:
            log.part, log.kernels = "uncompiled rest of the passes", []
            with autocast(stepper.device, execution.precision):
                loss = objective(micro_batch, size)["loss"]
            loss.backward()
            passes.append(log.kernels)
        log.part, log.kernels = "uncompiled optimiser", []
        stepper.update(1)
    return Update(passes[0] + passes[-1] * (len(micro_batches) - 1), masking + log.kernels)


def executions(settings: Settings, gpus: int) -> dict[str, Execution]:
    layers_only = Execution("bf16", min(MICRO_BATCH, settings.batch_size // gpus), compile=True)
    default = autotune.with_switches(layers_only, replace(settings, compile=True), GPU, gpus)
    return {
        "compile alone": layers_only,
        "default": replace(default, cuda_graphs=autotune.wants_graphs(settings, default, GPU)),
    }


def estimate(preset: str, recipe: str, gpus: int, only: str | None, with_parts: bool) -> list[dict[str, Any]]:
    settings, rows = preset_settings(preset, recipe, VOCABULARY_SIZE), []
    seconds_at_peak = step_cost(settings).model_flops / gpus / PEAK_FLOPS
    for name, execution in executions(settings, gpus).items():
        if only not in (None, name):
            continue
        update = trace(settings, execution, gpus)
        kernels = update.passes + update.rest
        row = {"preset": preset, "recipe": recipe, "gpus": gpus, "switches": name}
        row |= {"launches": sum(kernel.launches for kernel in kernels), "cuda_graphs": execution.cuda_graphs}
        for level, rates in RATES.items():
            time = update_seconds(update, rates, execution.cuda_graphs)
            row[f"estimated_ms_{level}"] = round(1e3 * time, 1)
            row[f"estimated_mfu_at_{level}_time"] = round(seconds_at_peak / time, 3)
        rows.append(row)
        if with_parts:
            print(f"\n{preset}, {recipe}, {gpus} GPUs, {name}:")
            report(parts(kernels), None)
    return rows


def parts(kernels: list[Kernel]) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[kernel.part, kernel.kind.split()[0]].append(kernel)
    return [
        {
            "part": part,
            "kind": kind,
            "launches": sum(kernel.launches for kernel in group),
            "gigabytes": round(sum(kernel.bytes for kernel in group) / 1e9, 1),
            "estimated_ms_low": round(1e3 * sum(seconds(kernel, RATES["low"]) for kernel in group), 1),
        }
        for (part, kind), group in sorted(groups.items())
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["small:fast:1", "base:fast:1", "base:fast:8"])
    parser.add_argument("--only", choices=["compile alone", "default"])
    parser.add_argument("--parts", action="store_true", help="also print where the time goes")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    rows = []
    for case in options.cases:
        preset, recipe, gpus = case.split(":")
        rows += estimate(preset, recipe, int(gpus), options.only, options.parts)
    report(rows, options.out)


if __name__ == "__main__":
    main()
