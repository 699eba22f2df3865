"""List the kernels that the step would launch on an H100, by running its GPU branches on fake tensors.

Autograd needs a driver even for fake CUDA tensors, so the step runs on fake CPU ones. Compiled functions go through
Dynamo and AOTAutograd, and their graphs are then moved to a fake H100 and given to Inductor's scheduler. That reaches
into the compiler, and has been run with torch 2.11 and 2.13.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, cast
from unittest.mock import patch

import torch
import torch._inductor.config
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from chinese_electra.model import vocabulary_loss

GPU = torch.device("cuda", 0)

_H100 = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    gcnArchName="",
    major=9,
    minor=0,
    multi_processor_count=132,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    regs_per_multiprocessor=65536,
    warp_size=32,
    total_memory=80 << 30,
    L2_cache_size=50 << 20,
)
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm")
_WITHOUT_KERNEL = ("empty", "empty_like", "empty_strided", "new_empty", "detach", "lift_fresh", "_unsafe_view")
_SORTING_LAUNCHES = 12
"""An embedding's backward pass sorts the ids and sums by segments."""


@dataclass(frozen=True)
class Kernel:
    part: str
    kind: str
    """`product`, `attention forward`, `attention backward`, or `memory` for the rest."""
    bytes: int
    flops: int = 0
    launches: int = 1
    has_dropout: bool = False


def _bytes_of(*values: Any) -> int:
    """A broadcast dimension is read once."""
    tensors = (leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor))
    return sum(
        tensor.element_size()
        * torch.Size(size for size, step in zip(tensor.shape, tensor.stride(), strict=True) if step).numel()
        for tensor in tensors
    )


def kernel_of(part: str, name: str, arguments: Sequence[Any], result: Any) -> Kernel:
    """An uncompiled operation reads its arguments and writes its results, unless it touches only some of them."""
    moved = _bytes_of(arguments, result)
    if name in _PRODUCTS:
        return Kernel(part, "product", moved, 2 * result.numel() * arguments[-1].shape[-2])
    if name == "_scaled_dot_product_flash_attention":
        query, dropout_p = arguments[0], arguments[3] if len(arguments) > 3 else 0
        return Kernel(part, "attention forward", moved, 4 * query.numel() * query.shape[2], 1, dropout_p > 0)
    if name == "_scaled_dot_product_flash_attention_backward":
        query, dropout_p = arguments[1], arguments[10]
        return Kernel(part, "attention backward", moved, 10 * query.numel() * query.shape[2], 3, dropout_p > 0)
    if name == "embedding_dense_backward":
        return Kernel(part, "memory", moved, launches=_SORTING_LAUNCHES)
    if name == "gather":
        moved = 2 * _bytes_of(result)
    elif name == "embedding" or name.endswith("_like") or name.startswith("new_"):
        moved = _bytes_of(result)
    elif name in ("scatter_", "scatter_add_"):
        moved = 3 * _bytes_of(arguments[2])
    elif name in ("copy_", "zero_", "fill_"):
        moved -= _bytes_of(arguments[0])
    elif name == "_fused_adamw_":  # it reads and writes the weights, the gradients and both moments
        moved = 8 * _bytes_of(arguments[0])
    elif name.startswith("_foreach") and name.endswith("_"):
        moved += _bytes_of(arguments[0])
    return Kernel(part, "memory", moved)


class KernelLog(TorchDispatchMode):
    def __init__(self, part: str = "") -> None:
        super().__init__()
        self.kernels: list[Kernel] = []
        self.part = part
        """What uncompiled kernels are put down to."""

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operation.overloadpacket.__name__
        result = None if name == "_fused_adamw_" else operation(*args, **(kwargs or {}))
        if operation.namespace == "aten" and not operation.is_view and name not in _WITHOUT_KERNEL:
            self.kernels.append(kernel_of(self.part, name, args, result))
        return result


@contextmanager
def fake_h100(name_of: Callable[..., str]) -> Iterator[KernelLog]:
    """`name_of` takes a compiled function and its arguments, and gives the part that its kernels are put down to."""
    log, mode = KernelLog(), FakeTensorMode(allow_non_fake_inputs=True)

    def flash_attention(query: Tensor, key: Tensor, value: Tensor, _: None, dropout_p: float) -> Tensor:
        return torch.ops.aten._scaled_dot_product_flash_attention(query, key, value, dropout_p)[0]

    def dropout(values: Tensor, dropout_p: float) -> Tensor:
        return torch.native_dropout(values, dropout_p, True)[0] if dropout_p else values

    stand_ins = {
        "torch.compile": partial(_compile, torch.compile, log, mode, name_of),
        "torch.cuda._get_device_properties": lambda _: _H100,
        "torch.cuda.device_count": lambda: 1,
        "torch.cuda._lazy_init": lambda: None,
        "torch._C._cuda_getDevice": lambda: 0,
        "chinese_electra.model.encoder._attend": flash_attention,
        "chinese_electra.model.encoder.dropout": dropout,
        "chinese_electra.model.kernels.onednn_is_faster": lambda _: False,
        "torch._inductor.scheduler.has_triton": lambda: True,
    }
    with ExitStack() as stack:
        for target, stand_in in stand_ins.items():
            stack.enter_context(patch(target, stand_in, create=True))
        # Padding is decided by timing products, and cached graphs would skip the scheduler.
        stack.enter_context(torch._inductor.config.patch(shape_padding=False, force_disable_caches=True))
        stack.enter_context(patch.dict(vocabulary_loss._BLOCK_LOGITS, cpu=vocabulary_loss._BLOCK_LOGITS["cuda"]))
        stack.enter_context(mode)
        yield stack.enter_context(log)


def _compile(real: Any, log: KernelLog, mode: FakeTensorMode, name_of: Any, function: Any, **options: Any) -> Any:
    from torch._inductor.compile_fx import compile_fx

    part = ""

    def backend(graph: Any, inputs: Any) -> Any:
        return compile_fx(graph, inputs, inner_compile=partial(_schedule, log, mode, part))

    compiled = real(function, backend=backend, fullgraph=True, **options)

    def call(*arguments: Any) -> Any:
        nonlocal part
        part = name_of(function, *arguments)
        with _disable_current_modes():  # Dynamo passes over whatever is called under a mode
            return compiled(*arguments)

    return call


def _schedule(log: KernelLog, mode: FakeTensorMode, part: str, graph: Any, inputs: Any, **options: Any) -> Any:
    """Return a stand-in for the compiled graph, which logs its kernels and gives fake results."""
    with _disable_current_modes():
        plain = torch.fx.GraphModule(graph, deepcopy(graph.graph))
        fused = [replace(kernel, part=part) for kernel in _fused_kernels(graph, inputs, options)]

    def run(arguments: list[Any]) -> Any:
        with _disable_current_modes(), mode, KernelLog(part) as unfused:
            results = plain(*arguments)
        log.kernels += [*fused, *(kernel for kernel in unfused.kernels if kernel.kind != "memory")]
        return results

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _fused_kernels(graph: Any, inputs: Any, options: dict[str, Any]) -> list[Kernel]:
    """All but products and attention, which Inductor leaves to the libraries. The bytes are by its own count."""
    from torch._guards import detect_fake_mode
    from torch._inductor import compile_fx, ir, scheduler
    from torch._inductor.debug import DebugContext
    from torch._inductor.graph import GraphLowering
    from torch._inductor.virtualized import V

    is_inference, is_backward = options.get("is_inference", False), options.get("is_backward", False)
    for node in graph.graph.nodes:
        node.args = tree_map_only(torch.device, lambda _: GPU, node.args)
        node.kwargs = tree_map_only(torch.device, lambda _: GPU, node.kwargs)
    graph.recompile()
    with cast(FakeTensorMode, detect_fake_mode(inputs)):
        inputs = [torch.empty_strided(each.shape, each.stride(), dtype=each.dtype, device=GPU) for each in inputs]
    compile_fx.view_to_reshape(graph)
    with torch.no_grad():
        mode = compile_fx.fake_tensor_prop(graph, inputs)
    compile_fx.record_original_output_strides(graph)
    with V.set_fake_mode(mode), DebugContext():
        compile_fx._recursive_post_grad_passes(graph, is_inference=is_inference)
        lowering = GraphLowering(graph, inputs, mode.shape_env, is_inference=is_inference, is_backward=is_backward)
        with V.set_graph_handler(lowering), V.set_extern_kernel_nodes([]):
            lowering.run(*inputs)
            lowering.init_wrapper_code()
            lowering._update_scheduler()
            kernels = []
            for node in lowering.scheduler.nodes:
                if isinstance(node, scheduler.NopKernelSchedulerNode) or isinstance(node.node, ir.MultiOutput):
                    continue
                library_call = node.node.get_kernel_name() if isinstance(node.node, ir.ExternKernel) else ""
                if "attention" not in library_call and library_call.rpartition(".")[2] not in _PRODUCTS:
                    kernels.append(Kernel("", "memory", node.get_read_write_buffers_sizes()))
            return kernels
