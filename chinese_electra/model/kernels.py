"""The faster ways to compute a training pass, and the one place where functions are compiled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import torch

Function = TypeVar("Function", bound=Callable[..., Any])

# A function has a graph for each stack, batch shape and dropout rate. Past the limit, which is 8 unless raised, torch
# runs every further shape uncompiled.
_MOST_GRAPHS = 256


@dataclass(frozen=True, kw_only=True)
class Kernels:
    """With all of them off, a network computes as its export does under autocast."""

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
    # A shape that is first met under DDP would have its graph cut at gradient buckets. One layer is small enough.
    config.optimize_ddp = False
    return torch.compile(function, dynamic=False)


def reset_compiler() -> None:
    """Forget the graphs of earlier runs in this process, which would count against the limit."""
    if _compiled.cache_info().currsize:  # otherwise there are none, and importing the compiler takes seconds
        torch.compiler.reset()
        _compiled.cache_clear()
