"""What the stages run: the real sizes on a GPU, and a rehearsal of the same code without one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from benchmarks.speed.gpu.supervisor import Options
from chinese_electra.common.machine import usable_cores
from chinese_electra.model.devices import default_device, describe_device, resolve_precision
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS, wants_graphs, with_switches
from chinese_electra.pretraining.presets import DEFAULT_RECIPE, customise, preset_settings
from chinese_electra.pretraining.settings import SWITCHES, Settings
from chinese_electra.pretraining.step import Execution, Stepper

VOCABULARY_SIZE = 21128
ALL_OFF: Mapping[str, Any] = dict.fromkeys(SWITCHES, False)
_MICRO_BATCH_TOKENS = 65536


@dataclass(frozen=True)
class Scale:
    is_rehearsal: bool
    presets: tuple[str, ...]
    """All are timed. The first is checked and trained."""
    changes: Mapping[str, Any]

    def settings(self, recipe: str | None = None, preset: str | None = None, **changes: Any) -> Settings:
        preset = preset or self.presets[0]
        vocabulary_size = 1000 if self.is_rehearsal else VOCABULARY_SIZE
        settings = preset_settings(preset, recipe or DEFAULT_RECIPE, vocabulary_size)
        return customise(settings, {**self.changes, **changes})


def choose_scale(options: Options) -> Scale:
    device = default_device()
    print(f"{describe_device(device)}; torch {torch.__version__}; {usable_cores()} cores")
    if device.type == "cuda":
        return Scale(False, ("small", "base"), options.changes)
    print("No GPU was found. This is a rehearsal, and its results mean nothing.")
    if not options.compile:
        os.environ["TORCHDYNAMO_DISABLE"] = "1"
    as_on_a_gpu = dict.fromkeys(("compile", "compile_heads", "compile_muon"), True)
    return Scale(True, ("tiny",), {"batch_size": 4, "seq_len": 64, **as_on_a_gpu, **options.changes})


def long_run_execution(settings: Settings) -> Execution:
    """What `pretrain` chooses on a card with room, without its trials, which would need the card to themselves."""
    device = default_device()
    micro_batch = min(settings.batch_size, settings.micro_batch or _MICRO_BATCH_TOKENS // settings.seq_len)
    precision = resolve_precision(settings.precision, device, emulate_fp16=True)
    execution = with_switches(
        Execution(precision, micro_batch, bool(settings.activation_checkpointing)), settings, device, 1
    )
    return replace(execution, cuda_graphs=wants_graphs(settings, execution, device))


def give_random_gradients(objective: torch.nn.Module) -> None:
    for weight in objective.parameters():
        if weight.requires_grad:
            weight.grad = torch.randn_like(weight)


def compile_muon(settings: Settings, execution: Execution) -> None:
    """Muon has most of a step's graphs. A spare process puts them in the compiler's cache while others compile."""
    objective = build_objective(settings).to(default_device())
    give_random_gradients(objective)
    Stepper(objective, settings, replace(execution, cuda_graphs=False), MADE_UP_SPECIAL_IDS).optimizer.step()


def compiler_threads(processes: int) -> dict[str, str]:
    """Left alone, each process would start a compiling process for every core."""
    return {"TORCHINDUCTOR_COMPILE_THREADS": str(max(1, min(4, 2 * usable_cores() // processes)))}
