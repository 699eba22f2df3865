"""Replay a micro-batch's forward and backward pass as one CUDA graph, for when kernel launches are the bottleneck.

The compiler's own graphs (`mode="reduce-overhead"`) cannot be used. They return gradients in the graph's memory, where
the next micro-batch overwrites what was accumulated, and the one compiled function of all layers would be recorded
again for each layer's weights. Here a graph reads fixed inputs, and adds to gradients that lie outside its memory.
"""

import gc
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from chinese_electra.common.log import logger
from chinese_electra.objectives.base import Metrics, Objective, UpdateSize
from chinese_electra.objectives.masking import MaskedBatch

EagerPass = Callable[[MaskedBatch, UpdateSize], Metrics]

# Each gradient starts at a multiple of this many elements. Fused and compiled kernels are slower on unaligned tensors.
_ALIGNMENT = 64
# A replayed gradient may differ from an eager one by this share: attention's backward pass is not deterministic.
_TOLERANCE = 0.02


def can_capture(objective: Objective, recomputes: bool, device: torch.device) -> bool:
    """Activation checkpointing reads the RNG state, and an unused weight must not be given a gradient of zero.

    A teacher's hidden states may be read from disk.
    """
    return device.type == "cuda" and not (recomputes or objective.leaves_weights_unused or objective.needs_teacher)


class _Graph(NamedTuple):
    inputs: list[Tensor]
    replay: Callable[[], None]
    metrics: Metrics


class GraphedPasses:
    """Replaces DDP too, whose hooks cannot be captured: gradients are summed once, after the last pass.

    If a capture fails, this and all later passes run eagerly. Other processes need not know, since the sum is the same.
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

    def run(self, eager: EagerPass, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        """Do what `eager` does: add this micro-batch's gradients. The metrics are valid until the next call."""
        if self._weights[0].grad is not self._gradients[0]:  # the optimiser has cleared them
            self._flat.zero_()
            for weight, gradient in zip(self._weights, self._gradients, strict=True):
                weight.grad = gradient
        key = batch.ids.shape, size.tokens
        if key not in self._graphs and not self.has_failed:
            try:
                self._graphs[key] = self._capture(eager, batch, size)
            except RuntimeError as error:
                self.has_failed = True
                self._graphs.clear()
                reason = str(error).strip().partition("\n")[0]
                logger.warning(f"CUDA graphs do not work here ({reason}), so kernels are launched one by one.")
        if self.has_failed:
            return eager(batch, size)
        graph = self._graphs[key]
        for fixed, given in zip(graph.inputs, (*batch, size.chosen), strict=True):
            fixed.copy_(given)
        graph.replay()
        return graph.metrics

    def sum_over_processes(self) -> None:
        if self._processes > 1:
            distributed.all_reduce(self._flat)

    def _capture(self, eager: EagerPass, batch: MaskedBatch, size: UpdateSize) -> _Graph:
        """The gradients so far and the random generator are left as they were, whatever happens."""
        # Garbage from autotuning can break a capture: autograd nodes tied to another stream, or a graph freed half-way.
        gc.collect()
        inputs = [given.clone() for given in (*batch, size.chosen)]
        accumulated, recorder = self._flat.clone(), self._recorder

        def one_pass() -> Metrics:
            return eager(MaskedBatch(*inputs[:-1]), UpdateSize(size.tokens, inputs[-1]))

        def gradient_of(run: Callable[[], Any]) -> Tensor:
            with recorder.on_capture_stream():
                self._flat.zero_()
                run()
            return self._flat.clone()

        try:
            gradient_of(one_pass)  # compiles, and lets the libraries make their plans and workspaces
            with recorder.forbid_synchronisation():
                expected = gradient_of(one_pass)
            with recorder.on_capture_stream():
                replay, metrics = recorder.record(one_pass)
            if not _agree(gradient_of(replay), expected):
                raise RuntimeError("a replay gave other gradients than an eager pass")
        finally:
            self._flat.copy_(accumulated)
        return _Graph(inputs, replay, metrics)


def _agree(found: Tensor, expected: Tensor) -> bool:
    """In fp16 both may have overflowed, which is normal while the loss scale adjusts."""
    if not expected.isfinite().all():
        return not found.isfinite().all()
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm())


class Recorder:
    """Everything that needs a real GPU. Tests replace it."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        # Graphs may share their memory, since each one's metrics are read before another runs.
        self._pool = torch.cuda.graph_pool_handle()

    @contextmanager
    def on_capture_stream(self) -> Iterator[None]:
        """Work on the stream that is captured, and then rewind the random generator."""
        generator, previous = torch.cuda.default_generators[self._device.index], torch.cuda.current_stream(self._device)
        state = generator.get_state()
        self._stream.wait_stream(previous)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            previous.wait_stream(self._stream)
            generator.set_state(state)

    @contextmanager
    def forbid_synchronisation(self) -> Iterator[None]:
        """A synchronisation would break a capture half-way. Found here, it is an ordinary error."""
        previous = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(previous)

    def record(self, run: Callable[[], Metrics]) -> tuple[Callable[[], None], Metrics]:
        """A replay takes its seed and offset from the generator, so that dropout follows the step as it always does."""
        graph, generator = torch.cuda.CUDAGraph(), torch.cuda.default_generators[self._device.index]
        state = generator.clone_state()
        try:
            # Other threads may go on: the loader's pins memory, and NCCL's watches events.
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                metrics = run()
        except RuntimeError:
            generator.graphsafe_set_state(state)  # a broken capture leaves it refusing to draw
            raise
        return graph.replay, metrics
