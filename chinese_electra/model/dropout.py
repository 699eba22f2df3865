"""Dropout whose random numbers are cheap on a CPU, where PyTorch's own cost more than the rest of a layer."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_LEVELS = 1 << 16


@torch.library.custom_op("chinese_electra::keep_mask", mutates_args=())
def _keep_mask(seed: Tensor, shape: list[int], threshold: int) -> Tensor:
    """Cut each 64-bit draw of a fast generator into four 16-bit ones."""
    count = math.prod(shape)
    draws = np.random.SFC64(int(seed)).random_raw((count + 3) // 4).view(np.uint16)[:count]
    return torch.from_numpy((draws >= threshold).view(np.uint8).reshape(shape))


@_keep_mask.register_fake
def _(seed: Tensor, shape: list[int], threshold: int) -> Tensor:
    return seed.new_empty(shape, dtype=torch.uint8)


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return values
    if values.device.type != "cpu":
        return functional.dropout(values, rate)
    threshold = round(rate * _LEVELS)
    # Seeded from torch's generator, so that manual_seed and activation checkpointing both replay it.
    keep = _keep_mask(torch.randint(1 << 62, ()), list(values.shape), threshold)
    scale = _LEVELS / (_LEVELS - threshold)
    # Compiled by torch 2.11, the function below gives wrong gradients. The compiler does not need it anyway.
    return values * keep * scale if torch.compiler.is_compiling() else _Scale.apply(values, keep, scale)


class Dropout(torch.nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p if self.training else 0)


class _Scale(torch.autograd.Function):
    """`values * keep * scale`, holding only the one-byte mask for the backward pass."""

    @staticmethod
    def forward(context: Any, values: Tensor, keep: Tensor, scale: float) -> Tensor:
        context.save_for_backward(keep)
        context.scale = scale
        return keep.to(values.dtype).mul_(values).mul_(scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (keep,) = context.saved_tensors
        return keep.to(gradient.dtype).mul_(gradient).mul_(context.scale), None, None
