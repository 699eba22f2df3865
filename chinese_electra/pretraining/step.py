"""One update: mask, accumulate over micro-batches and processes, and step. Nothing here waits for the device."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from chinese_electra.model.devices import DTYPES
from chinese_electra.model.kernels import Kernels
from chinese_electra.objectives.base import Metrics, Objective, UpdateSize
from chinese_electra.objectives.masking import MaskedBatch, NoiseStream, SequenceBatch, mix, sequence_keys
from chinese_electra.pretraining.cuda_graphs import GraphedPasses, can_capture
from chinese_electra.pretraining.muon import Muon
from chinese_electra.pretraining.optimizer import RecipeOptimizer
from chinese_electra.pretraining.phases import Phase, phase_at, phases
from chinese_electra.pretraining.schedule import lr_scale
from chinese_electra.pretraining.settings import Settings
from chinese_electra.text.vocabulary import SpecialIds

COMPILED_PARTS = {"compile": "layers", "compile_loss": "loss", "compile_heads": "heads", "compile_muon": "Muon"}
"""Each switch that uses the compiler, and what it compiles."""


@dataclass(frozen=True)
class Execution(Kernels):
    """How updates are computed on the machine at hand."""

    precision: str
    micro_batch: int
    activation_checkpointing: bool = False
    compile: bool = False
    _: KW_ONLY
    compile_muon: bool = False
    shard_muon: bool = False
    cuda_graphs: bool = False

    @property
    def compiles(self) -> bool:
        return self.compile or self.compile_loss or self.compile_heads or self.compile_muon

    def uncompiled(self) -> "Execution":
        return replace(self, compile=False, compile_loss=False, compile_heads=False, compile_muon=False)

    def __str__(self) -> str:
        parts = [part for switch, part in COMPILED_PARTS.items() if getattr(self, switch)]
        switches = {
            "activation checkpointing": self.activation_checkpointing,
            f"compiled ({', '.join(parts)})": self.compiles,
            "bf16 residual": self.bf16_residual,
            "padded vocabulary": self.pad_vocabulary,
            "sharded Muon": self.shard_muon,
            "CUDA graphs": self.cuda_graphs,
        }
        return ", ".join([self.precision, f"micro-batch {self.micro_batch}", *filter(switches.get, switches)])


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    return nullcontext() if precision == "fp32" else torch.autocast(device.type, DTYPES[precision])


def configure(objective: Objective, execution: Execution) -> None:
    objective.use_kernels(execution)
    for encoder in objective.encoders():
        encoder.compile_layers = execution.compile
        encoder.recompute_activations = execution.activation_checkpointing


class Stepper:
    """Without an accelerator it runs as one process on the objective's device, as in autotuning and benchmarks."""

    def __init__(
        self,
        objective: Objective,
        settings: Settings,
        execution: Execution,
        special: SpecialIds,
        accelerator: Accelerator | None = None,
    ) -> None:
        self.device = next((objective.to(accelerator.device) if accelerator else objective).parameters()).device
        if not can_capture(objective, execution.activation_checkpointing, self.device):
            execution = replace(execution, cuda_graphs=False)
        self.objective, self.settings, self.execution = objective, settings, execution
        self._special, self._accelerator = special, accelerator
        configure(objective.train(), execution)
        self.phases = phases(settings)
        if accelerator and objective.leaves_weights_unused:
            accelerator.ddp_handler = DistributedDataParallelKwargs(find_unused_parameters=True)
        processes = accelerator.num_processes if accelerator else 1
        self._graphs = GraphedPasses(objective, processes) if execution.cuda_graphs else None
        self._model = accelerator.prepare_model(objective) if accelerator and not self._graphs else objective
        matmul_dtype = torch.bfloat16 if execution.precision == "bf16" else torch.float32
        sharded = execution.shard_muon and processes > 1
        self.optimizer = RecipeOptimizer(
            objective, settings.optimizer, Muon(matmul_dtype, execution.compile_muon, sharded)
        )
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=execution.precision == "fp16")

    def step(self, batch: SequenceBatch, step: int) -> Metrics:
        """Train on this process's part of a batch. The metrics returned add up over processes."""
        phase = self.phase_at(step)
        self.objective.stage = phase.stage
        if step == phase.stage_steps.start:
            self.objective.begin_stage()
        metrics = self.accumulate(batch, step, phase.batch_size)
        self.update(step)
        return metrics

    def phase_at(self, step: int) -> Phase:
        return phase_at(self.phases, step)

    def accumulate(self, batch: SequenceBatch, step: int, whole_batch_size: int | None = None) -> Metrics:
        """Add to the gradients. `whole_batch_size`, over all processes, is needed where it is not the settings'."""
        accelerator, settings, length = self._accelerator, self.settings, batch.ids.shape[1]
        rank, processes = (accelerator.process_index, accelerator.num_processes) if accelerator else (0, 1)
        _seed_dropout(self.device, settings.seed, step * processes + rank)
        with autocast(self.device, self.execution.precision):
            masked = self.objective.mask(batch, settings.masking, self._special)
        chosen = accelerator.reduce(masked.weights.sum(), "sum") if accelerator else masked.weights.sum()
        size = UpdateSize((whole_batch_size or settings.batch_size) * length, chosen.clamp(min=1))

        totals: Metrics = {}
        micro_batches = masked.split(self.execution.micro_batch * max(1, settings.seq_len // length))
        for index, micro_batch in enumerate(micro_batches, 1):
            if self._graphs:
                metrics = self._graphs.run(self._pass, micro_batch, size)
            else:
                with accelerator.no_sync(self._model) if accelerator and index < len(micro_batches) else nullcontext():
                    # DDP averages gradients over processes, and these shares must be summed.
                    metrics = self._pass(micro_batch, size, processes)
            totals = {name: totals.get(name, 0) + value for name, value in metrics.items()}
        if self._graphs:
            self._graphs.sum_over_processes()
            if self._graphs.has_failed:
                self.execution = replace(self.execution, cuda_graphs=False)
        return totals

    def _pass(self, batch: MaskedBatch, size: UpdateSize, loss_factor: int = 1) -> Metrics:
        with autocast(self.device, self.execution.precision):
            metrics = self._model(batch, size)
        self.scaler.scale(metrics["loss"] * loss_factor).backward()
        return {name: value.detach() for name, value in metrics.items()}

    def update(self, step: int) -> None:
        self.optimizer.lr_scale = lr_scale(self.settings, self.phase_at(step), step)
        self.scaler.unscale_(self.optimizer)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()


def _seed_dropout(device: torch.device, seed: int, number: int) -> None:
    # These are CPU tensors, so reading the value does not wait for the GPU.
    key = int(mix(sequence_keys(seed, torch.tensor([number])) + int(NoiseStream.DROPOUT))) % (1 << 63)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(key)
    else:
        torch.default_generator.manual_seed(key)
