"""One update, computed eagerly or replayed as CUDA graphs."""

import gc
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, distributed

from chinese_electra.common.log import logger
from chinese_electra.model.devices import DTYPES
from chinese_electra.model.kernels import Kernels
from chinese_electra.objectives.base import Objective, UpdateSize
from chinese_electra.objectives.masking import MaskedBatch, NoiseStream, SequenceBatch, mix, sequence_keys
from chinese_electra.pretraining.cost import Phase, phases
from chinese_electra.pretraining.muon import Muon
from chinese_electra.pretraining.optimizer import RecipeOptimizer, schedule
from chinese_electra.pretraining.settings import Settings
from chinese_electra.text.vocabulary import SpecialIds

# --- Replay a micro-batch's forward and backward pass as one CUDA graph, for when launching kernels takes the longest.
#
# The compiler's own graphs (`mode="reduce-overhead"`) do not serve. They return gradients in the graph's memory, where
# the next micro-batch overwrites what was accumulated, and the one compiled function of all layers would be recorded
# again for each layer's weights. Here a graph reads fixed inputs, and adds to gradients that lie outside its memory.

Metrics = dict[str, Tensor]

_ALIGNMENT = 64
"""Of each gradient, in elements. Fused and compiled kernels are slower on tensors that start at odd addresses."""
_TOLERANCE = 0.02
"""Between a replayed gradient and a plain one. Attention's backward pass adds in no fixed order."""


def can_capture(objective: Objective, recomputes: bool, device: torch.device) -> bool:
    """Recomputing reads the random generator's state, and a weight without a gradient must not be given one of zero."""
    return device.type == "cuda" and not recomputes and not objective.leaves_weights_unused


class _Graph(NamedTuple):
    inputs: list[Tensor]
    replay: Callable[[], None]
    figures: Metrics


class GraphedPasses:
    """Stands in for DDP too, whose hooks cannot be captured: gradients are summed once, after the last pass.

    If a capture fails, this and all later passes run plainly. Other processes need not know, since the sum is the same.
    """

    def __init__(self, objective: Objective, processes: int) -> None:
        self.has_failed, self._processes = False, processes
        for weight in objective.parameters() if processes > 1 else ():
            distributed.broadcast(weight.detach(), 0)
        self._weights = [weight for weight in objective.parameters() if weight.requires_grad]
        sizes = [math.ceil(weight.numel() / _ALIGNMENT) * _ALIGNMENT for weight in self._weights]
        self._flat = self._weights[0].new_zeros(sum(sizes))
        self._gradients = [
            part[: weight.numel()].view_as(weight)
            for weight, part in zip(self._weights, self._flat.split(sizes), strict=True)
        ]
        self._graphs: dict[tuple[Any, ...], _Graph] = {}
        self._recorder = Recorder(self._flat.device)

    def run(self, plain: Callable[[MaskedBatch, UpdateSize], Metrics], rows: MaskedBatch, size: UpdateSize) -> Metrics:
        """Do what `plain` does: add these rows' gradients. The figures are valid until the next call."""
        if self._weights[0].grad is not self._gradients[0]:  # the optimiser has cleared them
            self._flat.zero_()
            for weight, gradient in zip(self._weights, self._gradients, strict=True):
                weight.grad = gradient
        key = rows.ids.shape, size.tokens
        if key not in self._graphs and not self.has_failed:
            try:
                self._graphs[key] = self._capture(plain, rows, size)
            except RuntimeError as error:
                self.has_failed = True
                self._graphs.clear()
                reason = str(error).strip().partition("\n")[0]
                logger.warning(f"CUDA graphs do not work here ({reason}), so kernels are launched one by one.")
        if self.has_failed:
            return plain(rows, size)
        graph = self._graphs[key]
        for fixed, given in zip(graph.inputs, (*rows, size.chosen), strict=True):
            fixed.copy_(given)
        graph.replay()
        return graph.figures

    def sum_over_processes(self) -> None:
        if self._processes > 1:
            distributed.all_reduce(self._flat)

    def _capture(
        self, plain: Callable[[MaskedBatch, UpdateSize], Metrics], rows: MaskedBatch, size: UpdateSize
    ) -> _Graph:
        """The gradients so far and the random generator are left as they were, whatever happens."""
        # A trial's leftovers can break a capture: autograd nodes tied to another stream, or a graph freed half-way.
        gc.collect()
        inputs = [given.clone() for given in (*rows, size.chosen)]
        accumulated, recorder = self._flat.clone(), self._recorder

        def one_pass() -> Metrics:
            return plain(MaskedBatch(*inputs[:-1]), UpdateSize(size.tokens, inputs[-1]))

        def gradient_of(run: Callable[[], Any]) -> Tensor:
            with recorder.apart():
                self._flat.zero_()
                run()
            return self._flat.clone()

        try:
            gradient_of(one_pass)  # compiles, and lets the libraries make their plans and workspaces
            with recorder.refusing_waits():
                expected = gradient_of(one_pass)
            with recorder.apart():
                replay, figures = recorder.record(one_pass)
            if not _agree(gradient_of(replay), expected):
                raise RuntimeError("a replay gave other gradients than a plain pass")
        finally:
            self._flat.copy_(accumulated)
        return _Graph(inputs, replay, figures)


def _agree(found: Tensor, expected: Tensor) -> bool:
    """In fp16 both may have overflowed, which is how the loss scale finds its level."""
    if not expected.isfinite().all():
        return not found.isfinite().all()
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm())


class Recorder:
    """All that needs a real GPU."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        # Graphs may share their memory, since each one's figures are read before another runs.
        self._pool = torch.cuda.graph_pool_handle()

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Work on the stream that is captured, and then rewind the random generator."""
        generator, usual = torch.cuda.default_generators[self._device.index], torch.cuda.current_stream(self._device)
        state = generator.get_state()
        self._stream.wait_stream(usual)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            usual.wait_stream(self._stream)
            generator.set_state(state)

    @contextmanager
    def refusing_waits(self) -> Iterator[None]:
        """A wait for the device would break a capture half-way. Found here, it is an ordinary error."""
        usual = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(usual)

    def record(self, run: Callable[[], Metrics]) -> tuple[Callable[[], None], Metrics]:
        """A replay takes its seed and offset from the generator, so that dropout follows the step as it always does."""
        graph, generator = torch.cuda.CUDAGraph(), torch.cuda.default_generators[self._device.index]
        unspoilt = generator.clone_state()
        try:
            # Other threads may go on: the loader's pins memory, and NCCL's watches events.
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                figures = run()
        except RuntimeError:
            generator.graphsafe_set_state(unspoilt)  # a broken capture leaves it refusing to draw
            raise
        return graph.replay, figures


# --- One update: mask, accumulate over micro-batches and processes, and step. Nothing here waits for the device.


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
        parts = {
            "layers": self.compile,
            "loss": self.compile_loss,
            "heads": self.compile_heads,
            "Muon": self.compile_muon,
        }
        ways = {
            "activation checkpointing": self.activation_checkpointing,
            f"compiled ({', '.join(filter(parts.get, parts))})": self.compiles,
            "bf16 residual": self.bf16_residual,
            "padded vocabulary": self.pad_vocabulary,
            "sharded Muon": self.shard_muon,
            "CUDA graphs": self.cuda_graphs,
        }
        return ", ".join([self.precision, f"micro-batch {self.micro_batch}", *filter(ways.get, ways)])


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    return nullcontext() if precision == "fp32" else torch.autocast(device.type, DTYPES[precision])


def configure(objective: Objective, execution: Execution) -> None:
    objective.use_kernels(execution)
    for encoder in objective.encoders():
        encoder.compile_layers = execution.compile
        encoder.recompute_activations = execution.activation_checkpointing


class Stepper:
    """Without an accelerator it works alone on the objective's device, as trials and benchmarks do."""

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

    def step(self, rows: SequenceBatch, step: int) -> dict[str, Tensor]:
        """Train on this process's rows of an update. The figures returned add up over processes."""
        phase = self.phase_at(step)
        self.objective.stage = phase.stage
        if phase.stage == "discriminator" and step == phase.stage_steps.start:
            self.objective.hand_over()
        figures = self.accumulate(rows, step, phase.rows)
        self.update(step)
        return figures

    def phase_at(self, step: int) -> Phase:
        return next((phase for phase in self.phases if step in phase.steps), self.phases[-1])

    def accumulate(self, rows: SequenceBatch, step: int, update_rows: int | None = None) -> dict[str, Tensor]:
        accelerator, settings, length = self._accelerator, self.settings, rows.ids.shape[1]
        rank, processes = (accelerator.process_index, accelerator.num_processes) if accelerator else (0, 1)
        _seed_dropout(self.device, settings.seed, step * processes + rank)
        with autocast(self.device, self.execution.precision):
            masked = self.objective.mask(rows, settings.masking, self._special)
        chosen = accelerator.reduce(masked.weights.sum(), "sum") if accelerator else masked.weights.sum()
        size = UpdateSize((update_rows or settings.batch_size) * length, chosen.clamp(min=1))

        totals: dict[str, Tensor] = {}
        micro_batches = masked.split(self.execution.micro_batch * max(1, settings.seq_len // length))
        for index, micro_batch in enumerate(micro_batches, 1):
            if self._graphs:
                figures = self._graphs.run(self._pass, micro_batch, size)
            else:
                with accelerator.no_sync(self._model) if accelerator and index < len(micro_batches) else nullcontext():
                    # DDP averages gradients over processes, and these shares must be summed.
                    figures = self._pass(micro_batch, size, processes)
            totals = {name: totals.get(name, 0) + value for name, value in figures.items()}
        if self._graphs:
            self._graphs.sum_over_processes()
            if self._graphs.has_failed:
                self.execution = replace(self.execution, cuda_graphs=False)
        return totals

    def _pass(self, rows: MaskedBatch, size: UpdateSize, loss_factor: int = 1) -> dict[str, Tensor]:
        with autocast(self.device, self.execution.precision):
            figures = self._model(rows, size)
        self.scaler.scale(figures["loss"] * loss_factor).backward()
        return {name: value.detach() for name, value in figures.items()}

    def update(self, step: int) -> None:
        steps = self.phase_at(step).stage_steps
        self.optimizer.rate_share = schedule(self.settings.optimizer, step - steps.start, len(steps))
        self.scaler.unscale_(self.optimizer)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()


def _seed_dropout(device: torch.device, seed: int, number: int) -> None:
    # Python arithmetic on CPU tensors: reading this value does not touch the GPU.
    key = int(mix(sequence_keys(seed, torch.tensor([number])) + int(NoiseStream.DROPOUT))) % (1 << 63)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(key)
    else:
        torch.default_generator.manual_seed(key)
