"""What a run will cost, before anything is spent: here, from a few timed steps, or on GPUs that are elsewhere."""

import math
import statistics
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch._subclasses import FakeTensorMode

from chinese_electra.common.log import format_bytes, format_duration
from chinese_electra.model.devices import describe_device
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import (
    FEWEST_STEPS_TO_COMPILE,
    MADE_UP_SPECIAL_IDS,
    AutotuneResult,
    MemoryModel,
    autotune,
    fit_micro_batch,
    random_batch,
    wants_graphs,
    with_stored_execution,
    with_switches,
)
from chinese_electra.pretraining.checkpoints import saved_step
from chinese_electra.pretraining.cost import RunCost, step_cost, synchronize
from chinese_electra.pretraining.cuda_graphs import can_capture
from chinese_electra.pretraining.gpu_speed import StepSpeed, step_speed
from chinese_electra.pretraining.gpus import Gpu
from chinese_electra.pretraining.keeping import checkpoint_bytes, kept_parts
from chinese_electra.pretraining.phases import phases
from chinese_electra.pretraining.presets import evidence
from chinese_electra.pretraining.run_folder import RUN_RECORD
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Execution, Stepper
from chinese_electra.pretraining.teacher_cache import cache_bytes

_TIMING_SECONDS = 2.0
_MOST_CPU_FLOPS_TO_TIME = 3 * 10**11
# Below this, launching the kernels of `base` takes longer than running them on an H100 (an estimate).
_FEWEST_TOKENS_A_GPU = 16_000
_MOST_PASSES = 50


@dataclass(frozen=True)
class TrainingPlan:
    settings: Settings
    parameters: dict[str, int]
    device: str
    processes: int
    tuned: AutotuneResult
    steps_left: int
    seconds_per_step: float
    disk_bytes: int
    on_gpus: bool = False
    speed: StepSpeed | None = None
    """Set if the GPUs are elsewhere, so that no step was timed."""

    @property
    def seconds_left(self) -> float:
        return self.steps_left * self.seconds_per_step

    @property
    def gpu_hours(self) -> float:
        return self.processes * self.seconds_left / 3600

    def summary(self) -> dict[str, Any]:
        cost = RunCost(self.settings).whole
        summary = {
            "settings": asdict(self.settings),
            "execution": asdict(self.tuned.execution),
            "parameters": self.parameters,
            "tokens": cost.tokens,
            "flops": cost.flops,
            "memory_bytes": self.tuned.needed_bytes,
            "disk_bytes": self.disk_bytes,
            "seconds_left": self.seconds_left,
        }
        if self.speed:
            summary |= {"gpu_hours": self.gpu_hours, "mfu": self.speed.mfu, "measured": self.speed.is_measured}
        return summary

    def lines(self, corpus_tokens: int | None) -> dict[str, str]:
        settings, execution, cost = self.settings, self.tuned.execution, RunCost(self.settings).whole
        tokens, is_even = cost.tokens, cost.tokens == settings.steps * settings.batch_size * settings.seq_len
        new_tokens, kept = _own_tokens(settings), len(kept_parts(settings))
        sizes = ", ".join(f"{name} {count / 1e6:.1f}M" for name, count in self.parameters.items())
        warnings = [warning for warning in (self._idle_gpus(), repetition_warning(settings, corpus_tokens)) if warning]
        lines = {
            "Model": f"{settings.init_from or settings.preset}, {settings.model.layers} layers of "
            f"{settings.model.hidden} ({sizes}); {settings.objective}, {settings.recipe} recipe",
            "Recipe": evidence(settings),
            "Tokens": f"{tokens:,} {'=' if is_even else 'in at most'} {settings.steps:,} steps × "
            f"{settings.batch_size} sequences × {settings.seq_len}"
            + (f", of which {new_tokens:,} after step {settings.first_step:,}" if settings.extensions else "")
            + (f"; {new_tokens / corpus_tokens:,.2f} passes over the corpus" if corpus_tokens else ""),
            "FLOPs": f"{cost.flops:.3g}",
            "Devices": f"{self.processes} × {self.device}: {execution}",
            "Memory": f"about {format_bytes(self.tuned.needed_bytes)} of {format_bytes(self.tuned.free_bytes)} free",
            "Disk": f"{format_bytes(self.disk_bytes)} for the last {settings.keep_checkpoints} checkpoints"
            + (f" and {kept:,} kept ones" if kept else "")
            + (", and the teacher's hidden states" if cache_bytes(settings) else ""),
            "Time left": f"{format_duration(self.seconds_left)} for {self.steps_left:,} steps at "
            f"{self.seconds_per_step:.3g} s"
            + (", or less once compiled" if execution.compiles and not self.on_gpus else "")
            + (", before communication between devices" if self.processes > 1 and not self.speed else ""),
        }
        if self.speed:
            lines["Memory"] = lines["Memory"].removesuffix("free") + "on each GPU"
            days, estimated = self.seconds_left / 86400, "" if self.speed.is_measured else "an estimated "
            lines["GPU-hours"] = f"{estimated}{self.gpu_hours:,.1f}, which is {days:,.1f} days on these"
            lines["Speed"] = f"an MFU of {self.speed.mfu:.0%} of the card's peak: {self.speed.basis}"
        return lines | ({"Warning": " Also, ".join(warnings)} if warnings else {})

    def _idle_gpus(self) -> str | None:
        tokens = self.settings.batch_size * self.settings.seq_len // self.processes
        if not self.on_gpus or tokens >= _FEWEST_TOKENS_A_GPU:
            return None
        others, remedy = (
            (" and for the other GPUs", "Use fewer GPUs, or raise") if self.processes > 1 else ("", "Raise")
        )
        return (
            f"each GPU gets {tokens:,} tokens a step. Below about {_FEWEST_TOKENS_A_GPU:,} it mostly waits "
            f"for kernel launches{others}. {remedy} --batch-size."
        )


def _own_tokens(settings: Settings) -> int:
    """Without those of the run that this one extends, which may have had another corpus."""
    return RunCost(settings).between(settings.first_step, settings.steps).tokens


def repetition_warning(settings: Settings, corpus_tokens: int | None) -> str | None:
    """A run that sets `repeats` repeats its text on purpose, and gets no warning."""
    tokens, first = _own_tokens(settings), settings.first_step
    if settings.repeats or not corpus_tokens:
        return None
    if tokens <= _MOST_PASSES * corpus_tokens:
        return _used_up_warning(settings, corpus_tokens) if settings.extensions else None
    most_steps = first + max(1, (settings.steps - first) * _MOST_PASSES * corpus_tokens // tokens)
    return (
        f"the run passes over its corpus {tokens / corpus_tokens:,.0f} times. Past about {_MOST_PASSES}, a model gains "
        f"little and may memorise the text. Prepare more text, or lower --steps to {most_steps:,}."
    )


def _used_up_warning(settings: Settings, corpus_tokens: int) -> str | None:
    phase, text_length = phases(settings)[-1], settings.seq_len - 2
    needed = phase.distinct_batches * phase.batch_size * text_length
    unseen = max(0, corpus_tokens - phase.first_sequence * text_length)
    if needed <= unseen:
        return None
    return (
        f"the extension reads {needed:,} tokens, and its corpus has {unseen:,} that the model has not seen, so text is "
        "repeated. For new text, give another corpus with the same vocabulary."
    )


def format_plan(lines: dict[str, str]) -> str:
    return "\n".join(f"  {label:<10} {text}" for label, text in lines.items())


def make_plan(settings: Settings, run: Path, device: torch.device, processes: int) -> TrainingPlan:
    """Train a scratch model on random tokens for a moment. What `run` has already done is taken into account."""
    record = RUN_RECORD.read(run) if RUN_RECORD.exists(run) else None
    objective = build_objective(settings).to(device)
    # On a CPU, compiling would make the plan take minutes, so there the time is that of uncompiled steps.
    on_gpus = device.type == "cuda"
    resumed = with_stored_execution(settings, record, device, processes)
    tuned = autotune(objective, resumed, device, processes, try_compiling=on_gpus)
    timed = tuned.execution if on_gpus else replace(tuned.execution.uncompiled(), bf16_residual=False)
    steps_left, relative_cost = _work_left(settings, run)
    seconds = _time_step(objective, settings, timed, processes) * relative_cost if steps_left else 0.0
    name, sizes = describe_device(device), _count_parameters(objective)
    return TrainingPlan(settings, sizes, name, processes, tuned, steps_left, seconds, _disk_bytes(settings), on_gpus)


def plan_for_gpus(settings: Settings, run: Path, count: int, gpu: Gpu) -> TrainingPlan:
    """Nothing is computed or allocated, so a login node can plan any model in seconds."""
    precision = "bf16" if settings.precision == "auto" else settings.precision
    device = torch.device("cuda")
    # With dropout or in bf16, our attention on a CPU saves its probabilities. A GPU's fused kernel never does.
    counted, same_size = replace(settings, dropout=0.0), "fp16" if precision == "bf16" else precision
    with FakeTensorMode(allow_non_fake_inputs=True):
        objective = build_objective(counted)
        memory = MemoryModel.count(objective, counted, same_size, torch.device("cpu"))
    compiles = settings.steps >= FEWEST_STEPS_TO_COMPILE if settings.compile is None else settings.compile
    execution = with_switches(Execution(precision, 1), replace(settings, compile=compiles), device, count)
    free = int(gpu.gigabytes * 1e9)
    execution = fit_micro_batch(execution, settings, memory, free, device, count)
    graphs = can_capture(objective, execution.activation_checkpointing, device)
    execution = replace(execution, cuda_graphs=graphs and wants_graphs(settings, execution, device))
    tuned, speed = AutotuneResult(execution, memory.needed_bytes(execution), free), step_speed(settings, gpu, count)
    steps_left, relative_cost = _work_left(settings, run)
    seconds, sizes = speed.seconds * relative_cost, _count_parameters(objective)
    return TrainingPlan(
        settings, sizes, gpu.name, count, tuned, steps_left, seconds, _disk_bytes(settings), True, speed
    )


def _work_left(settings: Settings, run: Path) -> tuple[int, float]:
    """The steps left, and their mean cost against a full step's. Other shapes and stages cost as their FLOPs do."""
    steps_left = max(0, settings.steps - (saved_step(run) or settings.first_step))
    flops_left = RunCost(settings).between(settings.steps - steps_left, settings.steps).flops
    return steps_left, flops_left / step_cost(settings).flops / max(1, steps_left)


def _count_parameters(objective: Objective) -> dict[str, int]:
    networks = objective.networks().items()
    return {name: sum(weight.numel() for weight in network.parameters()) for name, network in networks}


def _disk_bytes(settings: Settings) -> int:
    teacher_states = min(cache_bytes(settings), int(settings.teacher_cache_gb * 1e9))
    cost = RunCost(settings)
    return checkpoint_bytes(settings, cost.weights, cost.table_bytes) + teacher_states


def _time_step(objective: Objective, settings: Settings, execution: Execution, processes: int) -> float:
    """Time one micro-batch and one update, a few times over, and scale up to the whole batch."""
    stepper = Stepper(objective, settings, execution, MADE_UP_SPECIAL_IDS)
    batch_size = execution.micro_batch
    if stepper.device.type == "cpu":
        sequence_flops = step_cost(settings).model_flops // settings.batch_size
        batch_size = min(batch_size, max(1, _MOST_CPU_FLOPS_TO_TIME // sequence_flops))
    batch = random_batch(settings, batch_size, stepper.device)
    passes = math.ceil(settings.batch_size / processes) / batch_size
    timings: list[float] = []
    deadline = math.inf
    while len(timings) < 2 or (len(timings) < 6 and time.perf_counter() < deadline):
        started = time.perf_counter()
        stepper.accumulate(batch, 0)
        synchronize(stepper.device)
        accumulated = time.perf_counter()
        stepper.update(0)
        synchronize(stepper.device)
        timings.append(passes * (accumulated - started) + time.perf_counter() - accumulated)
        deadline = min(deadline, time.perf_counter() + _TIMING_SECONDS)
    return statistics.median(timings[1:])  # the first pays for allocation and compilation
