"""Starting weights under which each head looks at a near neighbour, so training need not discover that they matter.

The first dimensions of the residual stream carry position alone, as sine and cosine pairs. A head's keys copy them, and
its queries turn each pair by its frequency times an offset, so the logit peaks at that offset. These are only values
of stock weights: the result is an ordinary ELECTRA.
"""

import math
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from chinese_electra.model.encoder import Embeddings, Encoder, Layer
from chinese_electra.model.flops import FORWARD, stack_products

_PAIRS = 16
_OFFSETS = (-1, 1, -2, 2)
_VALUE_GAIN = 0.6
_LEAST_POSITION_VARIANCE = 0.7
_TRIAL_TOKENS = 64
_SHARED_LAYER_TRIALS = 8
_SHORT_SEQUENCE = 128
# Twice the positions compete with the neighbour, and upper layers see only part of the logit.
_LOGIT_PER_DOUBLING = 1.25


def position_width(width: int) -> int:
    """How many dimensions carry position: at most half of a narrow stream."""
    return 2 * min(_PAIRS, width // 4)


def table_scale(width: int) -> float:
    """0.08 at width 128. It falls with the width so that the tied output layer's logits keep their size."""
    return 0.08 * math.sqrt(128 / width)


@cache
def frequencies() -> Tensor:
    """Of many irregular spreads over (0, π), the one whose false peaks within 512 positions draw the least attention.

    A narrow generator keeps only the first half of the pairs, so each half is spread over the whole range.
    """
    generator = torch.Generator().manual_seed(0)
    half = _PAIRS // 2
    candidates = (torch.arange(_PAIRS) % half + torch.rand(512, _PAIRS, generator=generator)) * math.pi / half
    waves = torch.cos(candidates[:, None, :] * torch.arange(1, 514)[None, :, None])
    stray_attention = sum((6 * waves[..., :pairs].mean(2)).logsumexp(1) for pairs in (half, _PAIRS))
    return candidates[torch.as_tensor(stray_attention).argmin()]


@torch.no_grad()
def reserve_position_dimensions(embeddings: Embeddings) -> None:
    width = embeddings.tables.width
    reserved, scale = position_width(width), table_scale(width)
    angles = torch.arange(embeddings.tables.positions)[:, None] * frequencies()[: reserved // 2]
    embeddings.position.weight.zero_()
    # The root of two gives these dimensions the variance of the others.
    embeddings.position.weight[:, :reserved] = torch.stack([angles.cos(), angles.sin()], 2).flatten(1) * scale * 2**0.5
    embeddings.word.weight.normal_(std=scale)
    embeddings.word.weight[:, :reserved] = 0
    embeddings.segment.weight[:, :reserved] = 0


@torch.no_grad()
def point_heads_at_neighbours(encoder: Encoder, peak_logit: float, length: int) -> None:
    """For an encoder whose tables went through `reserve_position_dimensions`.

    `peak_logit` is for a short sequence. A longer one gets more, so that neighbours keep their share of attention.
    """
    peak_logit += _LOGIT_PER_DOUBLING * max(0, math.log2(length / _SHORT_SEQUENCE))
    width = encoder.embeddings.tables.width
    reserved_below, reserved = position_width(width), _position_width_in_layers(encoder)
    if encoder.projection is not None:
        projection = encoder.projection.weight.zero_()
        projection[:reserved, :reserved] = torch.eye(reserved)
        projection[reserved:, reserved_below:].normal_(std=(width - reserved_below) ** -0.5)
    for depth, layer in enumerate(encoder.each_layer()):
        _point_layer(layer, reserved, depth * layer.heads, peak_logit)


@torch.no_grad()
def keep_position_strong(encoder: Encoder) -> int:
    """Call it last, once every weight has its starting value. Return the FLOPs that it took.

    Each layer adds to the other dimensions, so LayerNorm shrinks position's, and with them the next layer's logits: by
    the top of `base`, a head would look almost anywhere. Where a trial row finds them low, the norm's gain lifts them.
    """
    tables, layers, below_the_top = encoder.embeddings.tables, encoder.each_layer(), encoder.stack.layers - 1
    reserved = _position_width_in_layers(encoder)
    ids = torch.linspace(0, tables.vocabulary - 1, min(_TRIAL_TOKENS, tables.positions)).long()[None]
    hidden = encoder.embeddings(ids, torch.zeros_like(ids))
    if encoder.projection is not None:
        hidden = encoder.projection(hidden)
    trial_flops = FORWARD * stack_products(replace(encoder.stack, layers=below_the_top), ids.numel())
    if len(layers) < encoder.stack.layers:
        _lift_shared_layer(layers[0], hidden, reserved, below_the_top)
        return _SHARED_LAYER_TRIALS * trial_flops
    for layer in layers[:-1]:
        hidden = layer(hidden, None, 0.0)
        lift = _missing_gain(hidden[..., :reserved])
        layer.norm.weight[:reserved] *= lift
        hidden[..., :reserved] *= lift
    return trial_flops


def _lift_shared_layer(layer: Layer, entering: Tensor, reserved: int, depths: int) -> None:
    """ALBERT has one gain for every depth. Each norm undoes part of the lift below it, so it takes several trials."""
    for _ in range(_SHARED_LAYER_TRIALS):
        hidden = entering
        for _ in range(depths):
            hidden = layer(hidden, None, 0.0)
        layer.norm.weight[:reserved] *= _missing_gain(hidden[..., :reserved]) ** (1 / depths)


def _missing_gain(position: Tensor) -> Tensor:
    return (_LEAST_POSITION_VARIANCE / position.square().mean()).sqrt().clamp(min=1)


def _position_width_in_layers(encoder: Encoder) -> int:
    return min(position_width(encoder.embeddings.tables.width), position_width(encoder.stack.hidden))


def _point_layer(layer: Layer, reserved: int, first_head: int, peak_logit: float) -> None:
    query, key, value = layer.qkv.weight.chunk(3)
    hidden = len(query)
    head_width = hidden // layer.heads
    used = min(reserved, head_width // 2 * 2)
    # After LayerNorm each dimension has unit variance, so an unscaled match is worth `used`.
    gain = math.sqrt(peak_logit * math.sqrt(head_width) / used)
    for head in range(layer.heads):
        angles = frequencies()[: used // 2] * _OFFSETS[(first_head + head) % len(_OFFSETS)]
        turns = torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1).view(-1, 2, 2)
        rows = slice(head * head_width, head * head_width + used)
        query[rows], key[rows] = 0, 0
        query[rows, :used] = gain * torch.block_diag(*turns)
        key[rows, :used] = gain * torch.eye(used)
    for matrix in (value, layer.attention_out.weight):
        matrix.normal_(std=_VALUE_GAIN / math.sqrt(hidden))
    value[:, :reserved] = 0
    layer.attention_out.weight[:reserved] = 0
    layer.down.weight[:reserved] = 0
