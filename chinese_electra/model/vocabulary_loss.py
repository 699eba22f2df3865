"""The output projection, its cross-entropy, its gradient and a sample from it, in one pass over blocks of positions.

The [positions, vocabulary] logits are the largest tensor of a step. Here they exist a block at a time, and one softmax
serves the loss, the gradient and the sample.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.kernels import PLAIN, Kernels, compiled_if, product

# Logits in a block: what stays in a CPU's cache, or enough to fill a GPU.
_BLOCK_LOGITS = {"cpu": 1 << 21, "cuda": 1 << 26}
# The compiled pass holds no logit in fp32, so its blocks can be this many times larger in about the same memory.
_COMPILED_BLOCK_FACTOR = 4
# Sampling finds a group of this many tokens first. The vocabulary is padded to a multiple of it.
_GROUP = 128
# A GPU's fast products need every dimension to be a multiple of this.
_ALIGNMENT = 8


class VocabularyResult(NamedTuple):
    loss: Tensor
    """Cross-entropy, summed with the given weights."""
    samples: Tensor
    """A token drawn for each position; the targets themselves if no noise was given."""
    losses: Tensor
    """Each position's cross-entropy, with no weight and no gradient."""


class _Inputs(NamedTuple):
    hidden: Tensor
    embeddings: Tensor
    bias: Tensor
    targets: Tensor
    weights: Tensor
    noise: Tensor | None
    temperature: float
    dtype: torch.dtype
    """The dtype of the matrix products."""
    padding: int
    """Tokens that are added to the vocabulary, with a probability of zero."""
    block_size: int
    with_gradients: bool

    def operands(self) -> tuple[Tensor, Tensor, Tensor]:
        hidden, embeddings, bias = self.hidden.to(self.dtype), self.embeddings.to(self.dtype), self.bias
        if self.padding:
            embeddings = functional.pad(embeddings, (0, 0, 0, self.padding))
            bias = functional.pad(bias, (0, self.padding), value=-math.inf)
        return hidden, embeddings, bias

    def blocks(self) -> list[slice]:
        return [slice(start, start + self.block_size) for start in range(0, len(self.hidden), self.block_size)]


_Outputs = tuple[Tensor, Tensor, tuple[Tensor, ...]]
"""Each position's loss, its sample, and the gradients of the hidden states, the embeddings and the bias."""


def vocabulary_loss(
    hidden: Tensor,
    embeddings: Tensor,
    bias: Tensor,
    targets: Tensor,
    weights: Tensor,
    noise: Tensor | None = None,
    temperature: float = 1.0,
    kernels: Kernels = PLAIN,
) -> VocabularyResult:
    """`hidden` is [positions, width]; `targets`, `weights` and `noise` (uniform on [0, 1)) are [positions]."""
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
    padding = -len(embeddings) % _GROUP if kernels.pad_vocabulary else 0
    block_size = max(1, _BLOCK_LOGITS.get(device, _BLOCK_LOGITS["cuda"]) // len(embeddings))
    if kernels.compile_loss:
        block_size = math.ceil(len(hidden) / math.ceil(len(hidden) / (_COMPILED_BLOCK_FACTOR * block_size)))
    inputs = _Inputs(
        hidden.detach(),
        embeddings.detach(),
        bias.detach(),
        targets,
        weights.detach().to(bias.dtype),
        noise,
        temperature,
        dtype,
        padding,
        block_size,
        torch.is_grad_enabled(),
    )
    compute = compiled_if(True, _compute_fused) if kernels.compile_loss else _compute_eagerly
    with torch.autocast(device, enabled=False), torch.no_grad():
        losses, samples, gradients = compute(inputs)
        loss = (losses * inputs.weights).sum()
    if inputs.with_gradients:
        loss = _PrecomputedGradients.apply(loss, gradients, hidden, embeddings, bias)
    # NaN logits could otherwise draw a padding token.
    return VocabularyResult(loss, samples.clamp(max=len(embeddings) - 1) if padding else samples, losses)


def _compute_eagerly(inputs: _Inputs) -> _Outputs:
    """The eager version, with as few passes over the logits as separate kernels allow."""
    hidden, embeddings, bias = inputs.operands()
    targets, weights, noise, dtype = inputs.targets, inputs.weights, inputs.noise, inputs.dtype
    hidden_gradient, bias_gradient = bias.new_zeros(hidden.shape), torch.zeros_like(bias)
    embedding_gradient = bias.new_zeros(embeddings.T.shape)
    target_probs, samples, cast_bias = torch.empty_like(weights), targets.clone(), bias.to(dtype)
    for block in inputs.blocks():
        logits = product(hidden[block], embeddings, cast_bias).to(bias.dtype)
        probs = logits.softmax(1)
        target_prob = probs.gather(1, targets[block, None])
        target_probs[block] = target_prob.squeeze(1)
        if noise is not None:
            tempered = probs if inputs.temperature == 1 else (logits / inputs.temperature).softmax(1)
            samples[block] = sample(tempered, noise[block])
        if inputs.with_gradients:
            # The weights multiply the smaller operand of each product, which saves a pass over the logits.
            error = probs.scatter_(1, targets[block, None], target_prob - 1)
            bias_gradient.addmv_(error.T, weights[block])
            error, weight = error.to(dtype), weights[block, None]
            hidden_gradient[block] = product(error, embeddings.T) * weight
            embedding_gradient += product((hidden[block] * weight.to(dtype)).T, error.T)
    losses, size = -target_probs.clamp(min=torch.finfo(target_probs.dtype).tiny).log(), len(inputs.embeddings)
    return losses, samples, (hidden_gradient, embedding_gradient.T[:size], bias_gradient[:size])


def _compute_fused(inputs: _Inputs) -> _Outputs:
    """The version to compile, arranged so that one kernel turns a block's logits into their exponentials.

    Those are never normalised: the smaller operand of each product is divided by their sum instead.
    """
    hidden, embeddings, bias = inputs.operands()
    dtype, width, size = inputs.dtype, hidden.shape[1], len(inputs.embeddings)
    losses, samples, hidden_gradients, weight_gradients = [], [], [], []
    for block in inputs.blocks():
        targets, products = inputs.targets[block, None], hidden[block] @ embeddings.T
        logits = products + bias
        largest = logits.amax(1, keepdim=True)
        masses = (logits - largest).exp().to(dtype)
        groups = _group_sums(masses)
        total, target_logit = groups.sum(1, keepdim=True), products.gather(1, targets) + bias[targets] - largest
        losses.append((total.log() - target_logit).squeeze(1))
        if inputs.noise is None:
            samples.append(inputs.targets[block])
        elif inputs.temperature == 1:
            samples.append(_draw(masses, groups, inputs.noise[block]))
        else:
            samples.append(sample(((logits - largest) / inputs.temperature).exp(), inputs.noise[block]))
        if inputs.with_gradients:
            # In fp16 a sum over a large vocabulary could overflow, so there the exponentials are normalised.
            unit = total if dtype == torch.float16 else torch.ones_like(total)
            masses = (masses / unit).to(dtype) if dtype == torch.float16 else masses
            error = masses.scatter_(1, targets, ((target_logit.exp() - total) / unit).to(dtype))
            weight = inputs.weights[block, None] * unit / total
            hidden_gradients.append((error @ embeddings) * weight)
            # With columns of ones beside the hidden states, one product gives the bias's gradient too.
            states = functional.pad(hidden[block], (0, _ALIGNMENT), value=1) * weight
            weight_gradients.append((error.T @ states.to(dtype)).to(bias.dtype))
    if not inputs.with_gradients:
        return torch.cat(losses), torch.cat(samples), ()
    both = sum(weight_gradients[1:], weight_gradients[0])[:size]
    gradients = torch.cat(hidden_gradients), both[:, :width].contiguous(), both[:, width].contiguous()
    return torch.cat(losses), torch.cat(samples), gradients


def sample(probs: Tensor, noise: Tensor) -> Tensor:
    """Invert the cumulative distribution: one random number per position, where Gumbel noise needs one per logit.

    It finds the group of tokens first, then the token, because a running sum over the whole vocabulary is slow.
    """
    return _draw(probs, _group_sums(probs), noise)


def _group_sums(masses: Tensor) -> Tensor:
    whole, dtype = masses.shape[1] // _GROUP * _GROUP, torch.promote_types(masses.dtype, torch.float32)
    if whole == masses.shape[1]:
        return masses.unflatten(1, (-1, _GROUP)).sum(2, dtype=dtype)
    groups = masses[:, :whole].unflatten(1, (whole // _GROUP, _GROUP)).sum(2, dtype=dtype)
    return torch.cat([groups, masses[:, whole:].sum(1, keepdim=True, dtype=dtype)], 1)


def _draw(masses: Tensor, groups: Tensor, noise: Tensor) -> Tensor:
    size = masses.shape[1]
    group, noise = _invert(groups, noise[:, None])
    tokens = group * _GROUP + torch.arange(_GROUP, device=group.device)
    member, _ = _invert(masses.gather(1, tokens.clamp(max=size - 1)) * (tokens < size), noise)
    return tokens.gather(1, member).squeeze(1).clamp(max=size - 1)


def _invert(masses: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return the bin that the noise falls in, and how far into it, which is uniform again."""
    ends = masses.double().cumsum(1)
    point = noise.double().clamp(0, 1 - 1e-12) * ends[:, -1:]
    # The clamp keeps NaN logits from becoming an index error before the loop can report them.
    index = torch.searchsorted(ends, point, right=True).clamp(max=masses.shape[1] - 1)
    return index, 1 - (ends.gather(1, index) - point) / masses.gather(1, index)


class _PrecomputedGradients(torch.autograd.Function):
    """Connects a loss to its operands in autograd, with gradients that were computed along with the loss."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, gradients: tuple[Tensor, ...], *operands: Tensor) -> Tensor:
        ctx.save_for_backward(*gradients)
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, loss_gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * loss_gradient for gradient in ctx.saved_tensors)
