"""Muon (Jordan et al. 2024): momentum whose update is made orthogonal, run on a stack of same-shaped matrices at once.

`torch.optim.Muon` goes one matrix at a time and always in bf16, which some CPUs emulate very slowly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, distributed

from chinese_electra.model.kernels import compiled_if, product, use_onednn

MOMENTUM = 0.9
_ITERATIONS = 5
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


@dataclass(frozen=True)
class Muon:
    dtype: torch.dtype = torch.float32
    """The dtype of the matrix products."""
    compiled: bool = False
    sharded: bool = False
    """Each process orthogonalises its share of the matrices, and receives the rest. All hold the whole momentum, which
    costs little, so that a checkpoint does not depend on their number."""

    def step(
        self, weights: list[Tensor], momentum: Tensor, clip_divisor: Tensor, skip: Tensor, lr: float, decay: float
    ) -> None:
        """Update `weights` and `momentum`, [matrices, rows, columns], from gradients divided by `clip_divisor`.

        A weight may hold several matrices, as the fused query, key and value does.
        """
        enabled = (~skip).to(momentum.dtype)  # 0 after an overflow, so that the host need not read the flag
        gradients = [cast(Tensor, weight.grad) for weight in weights]
        update = compiled_if(self.compiled, _direction)(gradients, momentum, clip_divisor, enabled, self.dtype)
        orthogonal = compiled_if(self.compiled, orthogonalise)
        update = _across_processes(orthogonal, update) if self.sharded else orthogonal(update)
        # The learning rate is passed as a tensor, since each new Python number would be compiled again.
        compiled_if(self.compiled, _apply)([weight.detach() for weight in weights], update, lr * enabled, decay)


def _direction(
    gradients: list[Tensor], momentum: Tensor, clip_divisor: Tensor, enabled: Tensor, dtype: torch.dtype
) -> Tensor:
    """Advance the momentum, and return Nesterov's direction, with each matrix at a norm of 1."""
    stacked = torch.stack(gradients).view_as(momentum).div_(clip_divisor).nan_to_num_(0, 0, 0)
    momentum.lerp_(stacked, (1 - MOMENTUM) * enabled)
    direction = stacked.lerp_(momentum, MOMENTUM)
    return direction.div_(direction.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(dtype)


def _apply(weights: list[Tensor], update: Tensor, lr: Tensor, decay: float) -> None:
    """The update is scaled to be about as large as AdamW's."""
    update = update.to(weights[0].dtype).mul_(0.2 * max(update.shape[1:]) ** 0.5).mul_(lr)
    torch._foreach_mul_(weights, 1 - lr * decay)
    torch._foreach_sub_(weights, update.reshape(len(weights), *weights[0].shape).unbind())


def _across_processes(function: Callable[[Tensor], Tensor], matrices: Tensor) -> Tensor:
    """A gather needs equal shares, so those that would run past the last matrix end at it instead."""
    count, processes = len(matrices), distributed.get_world_size()
    share = math.ceil(count / processes)
    start = min(distributed.get_rank() * share, count - share)
    shares = matrices.new_empty(processes * share, *matrices.shape[1:])
    distributed.all_gather(list(shares.split(share)), function(matrices[start : start + share]).contiguous())
    left_over = count % share
    return torch.cat([shares[: count - left_over], shares[-left_over:]]) if left_over else shares[:count]


def orthogonalise(matrices: Tensor) -> Tensor:
    """Drive every singular value of each matrix from at most 1 to about 1."""
    if matrices.dtype == torch.float32 and use_onednn(matrices.device, matrices.dtype):
        return torch.stack([_newton_schulz(matrix, product) for matrix in matrices])  # it has no batched product
    return _newton_schulz(matrices, lambda left, right: left @ right.mT)


def _newton_schulz(matrix: Tensor, times_transposed: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The Gram matrix is that of the shorter side."""
    a, b, c = _COEFFICIENTS
    is_tall = matrix.shape[-2] > matrix.shape[-1]
    for _ in range(_ITERATIONS):
        wide = matrix.mT if is_tall else matrix
        gram = times_transposed(wide, wide)
        polynomial = times_transposed(gram, gram).mul_(c).add_(gram, alpha=b)
        if torch.compiler.is_compiling():  # where a write to the diagonal would be a kernel of its own
            polynomial = polynomial + a * torch.eye(gram.shape[-1], dtype=torch.float32, device=gram.device)
            polynomial = polynomial.to(gram.dtype)
        else:
            polynomial.diagonal(dim1=-2, dim2=-1).add_(a)
        matrix = times_transposed(matrix, polynomial) if is_tall else times_transposed(polynomial, matrix.mT)
    return matrix


def muon_flops(rows: int, columns: int) -> int:
    short, long = sorted((rows, columns))
    return _ITERATIONS * (4 * short**2 * long + 2 * short**3)
