"""How long a step takes on GPUs that this machine does not have: from a committed timing, or else an estimate."""

import csv
from dataclasses import replace
from typing import NamedTuple

from chinese_electra.common.paths import shipped_path
from chinese_electra.pretraining.cost import RunCost, step_cost
from chinese_electra.pretraining.gpus import Gpu, find_gpu
from chinese_electra.pretraining.presets import preset_settings
from chinese_electra.pretraining.settings import Settings

TIMINGS_FILE = "benchmarks/results/gpu_step.csv"
"""Written by `python -m benchmarks.speed.gpu speed`."""
# 1 / MFU = compute + memory × (the GPU's FLOPs for each byte of bandwidth) / hidden size. The three constants are set
# to give the slower times of benchmarks/results/gpu_estimate.csv, which is itself an estimate, kernel by kernel.
_COMPUTE_TERM = 1.57
_MEMORY_TERM = 3.3
_OVERHEAD_TOKENS = 2700
"""What a step costs whatever its batch, in launches and in the optimiser, counted as tokens."""
_LINK_EFFICIENCY = 0.6
_GPUS_IN_A_NODE = 8


class StepSpeed(NamedTuple):
    seconds: float
    mfu: float
    is_measured: bool
    basis: str


def step_speed(settings: Settings, gpu: Gpu, count: int) -> StepSpeed:
    """For a step at the full sequence length. Averaging the gradients is taken not to overlap with computing them."""
    cost, peak = step_cost(settings), gpu.teraflops * 1e12
    if timing := _committed_timing(settings, gpu):
        timed_tokens = int(timing["batch_size"]) * settings.seq_len
        seconds_per_token = timed_tokens / float(timing["tokens_per_second"]) / (timed_tokens + _OVERHEAD_TOKENS)
        basis = f"from {float(timing['tokens_per_second']):,.0f} tokens a second measured on one {timing['device']}"
        basis += ", with an estimate of the communication" if count > 1 else ""
    else:
        flops_per_byte = gpu.teraflops / gpu.terabytes_per_second
        slowdown = _COMPUTE_TERM + _MEMORY_TERM * flops_per_byte / settings.model.hidden
        seconds_per_token = cost.model_flops / cost.tokens / peak * slowdown
        basis = "an estimate, since no timing of this model on this GPU is committed"
    if count > _GPUS_IN_A_NODE:
        basis += "; the network between nodes is taken to be as fast as the links within one"
    gradient_bytes = 2 * (count - 1) / count * 4 * RunCost(settings).weights  # a ring all-reduce, in fp32
    communication = gradient_bytes / (_LINK_EFFICIENCY * gpu.link_gigabytes_per_second * 1e9)
    seconds = seconds_per_token * (cost.tokens / count + _OVERHEAD_TOKENS) + communication
    return StepSpeed(seconds, cost.model_flops / seconds / (count * peak), timing is not None, basis)


def _committed_timing(settings: Settings, gpu: Gpu) -> dict[str, str] | None:
    """A timing counts only for the preset's own model and objective, at the timed length and precision."""
    path = shipped_path(TIMINGS_FILE)
    preset = preset_settings(settings.preset, settings.recipe, settings.embeddings.vocabulary)
    # The words that are counted follow the run's length, and do not change what a step costs.
    preset = replace(preset, detection=replace(preset.detection, word_tokens=settings.detection.word_tokens))
    parts = ("objective", "model", "generator", "embeddings", "detection", "dropout")
    if not path.exists() or any(getattr(settings, part) != getattr(preset, part) for part in parts):
        return None
    precision = "bf16" if settings.precision == "auto" else settings.precision
    wanted = {"preset": settings.preset, "recipe": settings.recipe, "seq_len": str(settings.seq_len)}
    wanted |= {"precision": precision, "arm": "paper" if settings.recipe == "paper" else "default"}
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file)
        return next((row for row in rows if find_gpu(row["device"]) == gpu and wanted.items() <= row.items()), None)
