"""The vocabulary product, its cross-entropy, its gradient and a sample from it, in one pass over blocks of positions.

The [positions, vocabulary] logits are the largest tensor of a step. Here they exist a block at a time, and one softmax
serves the loss, the gradient and the sample.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from chinese_electra.model.linear import product

# Logits in a block: what stays in a CPU's cache, or enough to fill a GPU.
_BLOCK_LOGITS = {"cpu": 1 << 21}
_DEFAULT_BLOCK_LOGITS = 1 << 26
_GROUP = 128


class VocabularyResult(NamedTuple):
    loss: Tensor
    """Cross-entropy, summed with the given weights."""
    samples: Tensor
    """A token drawn for each position; the targets themselves if no noise was given."""
    losses: Tensor
    """Each position's cross-entropy, with no weight and no gradient."""


def vocabulary_loss(
    hidden: Tensor,
    table: Tensor,
    bias: Tensor,
    targets: Tensor,
    weights: Tensor,
    noise: Tensor | None = None,
    temperature: float = 1.0,
) -> VocabularyResult:
    """`hidden` is [positions, width]; `targets`, `weights` and `noise` (uniform on [0, 1)) are [positions]."""
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
    with torch.autocast(device, enabled=False):
        arguments = hidden, table, bias, targets, weights, noise, temperature, dtype, torch.is_grad_enabled()
        return VocabularyResult(*_FusedLoss.apply(*arguments))


def sample(probabilities: Tensor, noise: Tensor) -> Tensor:
    """Invert the cumulative distribution: one random number a position, where Gumbel noise needs one a logit.

    It finds the group of tokens first, then the token, because a running sum over the whole vocabulary is slow.
    """
    size = probabilities.shape[1]
    whole = size // _GROUP * _GROUP
    groups = probabilities[:, :whole].unflatten(1, (whole // _GROUP, _GROUP)).sum(2)
    group, noise = _invert(torch.cat([groups, probabilities[:, whole:].sum(1, keepdim=True)], 1), noise[:, None])
    tokens = group * _GROUP + torch.arange(_GROUP, device=group.device)
    member, _ = _invert(probabilities.gather(1, tokens.clamp(max=size - 1)) * (tokens < size), noise)
    return tokens.gather(1, member).squeeze(1).clamp(max=size - 1)


def _invert(masses: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return the bin that the noise falls in, and how far into it, which is uniform again."""
    ends = masses.double().cumsum(1)
    point = noise.double().clamp(0, 1 - 1e-12) * ends[:, -1:]
    # The clamp keeps NaN logits from becoming an index error before the loop can report them.
    index = torch.searchsorted(ends, point, right=True).clamp(max=masses.shape[1] - 1)
    return index, 1 - (ends.gather(1, index) - point) / masses.gather(1, index)


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        table: Tensor,
        bias: Tensor,
        targets: Tensor,
        weights: Tensor,
        noise: Tensor | None,
        temperature: float,
        dtype: torch.dtype,
        with_gradients: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        hidden_gradient, bias_gradient = bias.new_zeros(hidden.shape), torch.zeros_like(bias)
        table_gradient = bias.new_zeros(table.T.shape)
        fast_hidden, fast_table, fast_bias = hidden.to(dtype), table.to(dtype), bias.to(dtype)
        chances, samples = torch.empty_like(weights, dtype=bias.dtype), targets.clone()
        weights = weights.to(bias.dtype)
        block_size = max(1, _BLOCK_LOGITS.get(hidden.device.type, _DEFAULT_BLOCK_LOGITS) // len(table))
        for start in range(0, len(hidden), block_size):
            block = slice(start, start + block_size)
            logits = product(fast_hidden[block], fast_table, fast_bias).to(bias.dtype)
            probabilities = logits.softmax(1)
            chance = probabilities.gather(1, targets[block, None])
            chances[block] = chance.squeeze(1)
            if noise is not None:
                tempered = probabilities if temperature == 1 else (logits / temperature).softmax(1)
                samples[block] = sample(tempered, noise[block])
            if with_gradients:
                # Weights go on the narrow side of each product, which saves a pass over the logits.
                error = probabilities.scatter_(1, targets[block, None], chance - 1)
                bias_gradient.addmv_(error.T, weights[block])
                error, weight = error.to(dtype), weights[block, None]
                hidden_gradient[block] = product(error, fast_table.T) * weight
                table_gradient += product((fast_hidden[block] * weight.to(dtype)).T, error.T)
        context.save_for_backward(hidden_gradient, table_gradient.T, bias_gradient)
        losses = -chances.clamp(min=torch.finfo(chances.dtype).tiny).log()
        context.mark_non_differentiable(samples, losses)
        return (losses * weights).sum(), samples, losses

    @staticmethod
    def backward(context: Any, loss_gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * loss_gradient for gradient in context.saved_tensors), *[None] * 6
