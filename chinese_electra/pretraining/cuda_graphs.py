"""Replay a micro-batch's forward and backward pass as one CUDA graph, for when launching kernels takes the longest.

The compiler's own graphs (`mode="reduce-overhead"`) do not serve. They return gradients in the graph's memory, where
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

from chinese_electra.common.progress import say
from chinese_electra.objectives.base import Objective, UpdateSize
from chinese_electra.objectives.masking import MaskedRows

Figures = dict[str, Tensor]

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
    figures: Figures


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

    def run(self, plain: Callable[[MaskedRows, UpdateSize], Figures], rows: MaskedRows, size: UpdateSize) -> Figures:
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
                say(f"Warning: CUDA graphs do not work here ({reason}), so kernels are launched one by one.")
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
        self, plain: Callable[[MaskedRows, UpdateSize], Figures], rows: MaskedRows, size: UpdateSize
    ) -> _Graph:
        """The gradients so far and the random generator are left as they were, whatever happens."""
        # A trial's leftovers can break a capture: autograd nodes tied to another stream, or a graph freed half-way.
        gc.collect()
        inputs = [given.clone() for given in (*rows, size.chosen)]
        accumulated, recorder = self._flat.clone(), self._recorder

        def one_pass() -> Figures:
            return plain(MaskedRows(*inputs[:-1]), UpdateSize(size.tokens, inputs[-1]))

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

    def record(self, run: Callable[[], Figures]) -> tuple[Callable[[], None], Figures]:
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
