"""Faster ways to compute a training pass: compilation, oneDNN's linear layer, and cheap dropout on a CPU."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend

from chinese_electra.common.machine import cpu_name

Function = TypeVar("Function", bound=Callable[..., Any])

# A function is compiled once for each encoder size, batch shape and dropout probability. Past the limit, which is 8
# unless raised, torch runs every further shape uncompiled.
_MOST_GRAPHS = 256
ONEDNN_SWITCH = "CHINESE_ELECTRA_ONEDNN"
_DROPOUT_LEVELS = 1 << 16
ATTENTION_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True, kw_only=True)
class Kernels:
    """Switches for speed. With all of them off, a network computes as its export does under autocast."""

    bf16_residual: bool = False
    compile_loss: bool = False
    compile_heads: bool = False
    pad_vocabulary: bool = False


PLAIN = Kernels()


def compiled_if(wanted: bool, function: Function) -> Function:
    return _compiled(function) if wanted else function


@cache
def _compiled(function: Callable[..., Any]) -> Any:
    from torch._dynamo import config

    config.recompile_limit = max(config.recompile_limit, _MOST_GRAPHS)
    # Under DDP, the compiler would split each graph at gradient buckets. A graph of one layer is too small to gain.
    config.optimize_ddp = False
    return torch.compile(function, dynamic=False)


def reset_compiler() -> None:
    """Forget the graphs of earlier runs in this process, which would count against the limit."""
    if _compiled.cache_info().currsize:  # otherwise there are none, and importing the compiler takes seconds
        torch.compiler.reset()
        _compiled.cache_clear()


@cache
def onednn_is_faster(dtype: torch.dtype) -> bool:
    """PyTorch sends fp32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN is about twice as fast.

    In bf16 it is the same library either way, but the direct call adds the bias without a separate pass.
    """
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return False
    if dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float32 and "AMD" in cpu_name()


def use_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    return (
        device.type == "cpu"
        and not torch.compiler.is_compiling()
        and os.environ.get(ONEDNN_SWITCH) != "0"
        and onednn_is_faster(dtype)
    )


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias` for two matrices, outside autograd and autocast."""
    if use_onednn(left.device, left.dtype) and (left.dtype == torch.float32 or bias is not None):
        return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
    return nn.functional.linear(left, right, bias)


class Linear(nn.Linear):
    """Calls oneDNN directly on the CPUs where that is faster, unless CHINESE_ELECTRA_ONEDNN=0."""

    def forward(self, inputs: Tensor) -> Tensor:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else inputs.dtype
        if not use_onednn(inputs.device, dtype):
            return super().forward(inputs)
        operands = (operand.to(dtype) for operand in (inputs.flatten(0, -2), self.weight, self.bias))
        return _OneDnnLinear.apply(*operands).unflatten(0, inputs.shape[:-1])


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs, weight = ctx.saved_tensors
        gradient = gradient.contiguous()
        if gradient.dtype == torch.bfloat16:  # here a product with ones is faster than a sum over the batch
            return gradient @ weight, gradient.T @ inputs, (gradient.new_ones(1, len(gradient)) @ gradient)[0]
        # oneDNN copies a transposed left operand, so the narrower matrix goes on the left.
        if len(weight) <= weight.shape[1]:
            weight_gradient = product(gradient.T, inputs.T)
        else:
            weight_gradient = product(inputs.T, gradient.T).T
        return product(gradient, weight.T), weight_gradient, gradient.sum(0)


@torch.library.custom_op("chinese_electra::keep_mask", mutates_args=())
def _keep_mask(seed: Tensor, shape: list[int], threshold: int) -> Tensor:
    """Cut each 64-bit draw of a fast generator into four 16-bit ones."""
    count = math.prod(shape)
    draws = np.random.SFC64(int(seed)).random_raw((count + 3) // 4).view(np.uint16)[:count]
    return torch.from_numpy((draws >= threshold).view(np.uint8).reshape(shape))


@_keep_mask.register_fake
def _(seed: Tensor, shape: list[int], threshold: int) -> Tensor:
    return seed.new_empty(shape, dtype=torch.uint8)


def dropout(values: Tensor, p: float) -> Tensor:
    """On a CPU, PyTorch's own random numbers would cost more than the rest of a layer."""
    if p == 0:
        return values
    if values.device.type != "cpu":
        return functional.dropout(values, p)
    threshold = round(p * _DROPOUT_LEVELS)
    # Seeded from torch's generator, so that manual_seed and activation checkpointing both replay it.
    keep = _keep_mask(torch.randint(1 << 62, ()), list(values.shape), threshold)
    scale = _DROPOUT_LEVELS / (_DROPOUT_LEVELS - threshold)
    # torch 2.11 compiles `_Scale` with wrong gradients, and compiled code has no need of it.
    return values * keep * scale if torch.compiler.is_compiling() else _Scale.apply(values, keep, scale)


class Dropout(torch.nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p if self.training else 0)


class _Scale(torch.autograd.Function):
    """`values * keep * scale`, holding only the one-byte mask for the backward pass."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.scale = scale
        return keep.to(values.dtype).mul_(values).mul_(scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (keep,) = ctx.saved_tensors
        return keep.to(gradient.dtype).mul_(gradient).mul_(ctx.scale), None, None
