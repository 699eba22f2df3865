"""Structured initialisation: embeddings from co-occurrence counts, and attention heads that already have a job.

A small model needs many steps to discover these by itself. They are only values of the stock weights, so the result is
an ordinary ELECTRA. The file has four parts, and each of the last two builds on the one before it.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from chinese_electra.model.encoder import Embeddings, Encoder, Layer
from chinese_electra.model.networks import FORWARD, MaskedLanguageModel, encoder_macs

# --- SVD embeddings: tokens that occur in similar contexts get similar initial embeddings.

_MOST_COMPONENTS = 256
_POWER_ITERATIONS = 3
# A very short text has fewer components than are asked for. The rest lie below this share of the largest's variance.
_ROUNDING_NOISE = 1e-6


@torch.no_grad()
def svd_embedding_init(embeddings: Tensor, passages: NDArray[np.int64], topic_share: float = 0.0) -> int:
    """Overwrite the embeddings of tokens that occur in `passages` ([count, length]), and return the FLOPs that it took.

    A token's neighbours show its syntactic role, and the passages that it occurs in show its topic. The passages get
    `topic_share` of the components and of the variance.
    """
    size, width = embeddings.shape
    counts = np.bincount(passages.ravel(), minlength=size)
    seen = np.flatnonzero(counts)
    passages = (np.cumsum(counts > 0) - 1)[passages]
    components = min(width, _MOST_COMPONENTS, len(seen))
    topics = min(round(topic_share * components), len(passages))

    vectors, flops = principal_directions(_neighbour_matrix(passages, len(seen)), components - topics)
    if topics:
        topic_vectors, topic_flops = principal_directions(_passage_matrix(passages, len(seen)), topics)
        vectors = torch.cat([vectors * (1 - topic_share) ** 0.5, topic_vectors * topic_share**0.5], 1)
        flops += topic_flops
    rotation = torch.nn.init.orthogonal_(torch.empty(components, width))
    embeddings[torch.from_numpy(seen)] = vectors @ rotation * embeddings.std() * width**0.5
    return flops + 2 * vectors.numel() * width


def count_pairs(rows: NDArray[np.int64], columns: NDArray[np.int64], shape: tuple[int, int]) -> sparse.coo_array:
    entries, counts = np.unique(rows * shape[1] + columns, return_counts=True)
    return sparse.coo_array((counts.astype(np.float32), np.divmod(entries, shape[1])), shape)


def association(pairs: sparse.coo_array) -> sparse.coo_array:
    """Turn counts into log(1 + observed / expected), in place."""
    pairs.data = np.log1p(pairs.data * pairs.sum() / pairs.sum(1)[pairs.row] / pairs.sum(0)[pairs.col])
    return pairs


def _neighbour_matrix(passages: NDArray[np.int64], size: int) -> sparse.csr_array:
    """A token's row lists its right neighbours, then its left ones."""
    pairs = association(count_pairs(passages[:, :-1].ravel(), passages[:, 1:].ravel(), (size, size)))
    return sparse.hstack([pairs, pairs.T], "csr")


def _passage_matrix(passages: NDArray[np.int64], size: int) -> sparse.csr_array:
    numbers = np.repeat(np.arange(len(passages)), passages.shape[1])
    entries = count_pairs(passages.ravel(), numbers, (size, len(passages)))
    entries.data = np.log1p(entries.data * len(passages) / entries.sum(1)[entries.row])
    return entries.tocsr()


def principal_directions(matrix: sparse.csr_array, components: int, power: float = 0.5) -> tuple[Tensor, int]:
    """Unit rows of the centred matrix's leading components, weighted by their singular values to this `power`.

    A randomised SVD that centres as it multiplies, since the centred matrix would be dense.
    """
    rows, columns = matrix.shape
    transposed, mean = matrix.T.tocsr(), torch.from_numpy(matrix.mean(0)).float()
    sketch_width = min(2 * components, rows)  # the extra half makes it accurate on this flat spectrum

    def project(basis: Tensor) -> Tensor:
        return torch.from_numpy(transposed @ basis.numpy()) - mean[:, None] * basis.sum(0)

    basis = torch.randn(rows, sketch_width)
    for _ in range(_POWER_ITERATIONS):
        projected = project(basis)
        basis = torch.linalg.qr(torch.from_numpy(matrix @ projected.numpy()) - mean @ projected).Q.contiguous()
    projected = project(basis)
    squares, rotations = torch.linalg.eigh((projected.T @ projected).double())
    scales = squares.clamp(min=0) ** (power / 2) * (squares > _ROUNDING_NOISE * squares[-1])
    vectors = basis @ (rotations * scales)[:, sketch_width - components :].float()
    sparse_products = (2 * _POWER_ITERATIONS + 1) * 2 * matrix.nnz * sketch_width
    dense_products = (4 * _POWER_ITERATIONS * rows + rows + 2 * columns) * sketch_width**2
    return torch.nn.functional.normalize(vectors, dim=1), sparse_products + dense_products


# --- Local attention: each head attends to a near neighbour.
#
# The first dimensions of the residual stream carry position alone, as sine and cosine pairs. A head's keys copy them,
# and its queries rotate each pair by its frequency times an offset, so the attention logit peaks at that offset.

_PAIRS = 16
_OFFSETS = (-1, 1, -2, 2)
_VALUE_GAIN = 0.6
_LEAST_POSITION_VARIANCE = 0.7
_TRIAL_TOKENS = 64
_SHARED_LAYER_TRIALS = 8
_SHORT_SEQUENCE = 128
# In a longer sequence more positions compete with the neighbour. This exceeds ln 2 because upper layers get less of it.
_LOGIT_PER_DOUBLING = 1.25


def position_width(width: int) -> int:
    """How many dimensions carry position: at most half of the width."""
    return 2 * min(_PAIRS, width // 4)


def embedding_scale(width: int) -> float:
    """0.08 at width 128. It falls with the width so that the tied output layer's logits keep their size."""
    return 0.08 * math.sqrt(128 / width)


@cache
def frequencies() -> Tensor:
    """Of many random sets of frequencies in (0, π), the one whose side peaks in 512 positions draw least attention.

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
    width = embeddings.config.width
    reserved, scale = position_width(width), embedding_scale(width)
    angles = torch.arange(embeddings.config.positions)[:, None] * frequencies()[: reserved // 2]
    embeddings.position.weight.zero_()
    # The root of two gives these dimensions the variance of the others.
    embeddings.position.weight[:, :reserved] = torch.stack([angles.cos(), angles.sin()], 2).flatten(1) * scale * 2**0.5
    embeddings.word.weight.normal_(std=scale)
    embeddings.word.weight[:, :reserved] = 0
    embeddings.segment.weight[:, :reserved] = 0


@torch.no_grad()
def point_heads_at_neighbours(encoder: Encoder, peak_logit: float, length: int) -> None:
    """For an encoder whose embeddings went through `reserve_position_dimensions`.

    `peak_logit` is for a short sequence. A longer one gets more, so that neighbours keep their share of attention.
    """
    peak_logit += _LOGIT_PER_DOUBLING * max(0, math.log2(length / _SHORT_SEQUENCE))
    width = encoder.embeddings.config.width
    reserved_below, reserved = position_width(width), _position_width_in_layers(encoder)
    if encoder.projection is not None:
        projection = encoder.projection.weight.zero_()
        projection[:reserved, :reserved] = torch.eye(reserved)
        projection[reserved:, reserved_below:].normal_(std=(width - reserved_below) ** -0.5)
    for depth, layer in enumerate(encoder.each_layer()):
        _point_layer_at_neighbours(layer, reserved, depth * layer.heads, peak_logit)


@torch.no_grad()
def preserve_position_variance(encoder: Encoder) -> int:
    """Call it last, once every weight has its initial value. Return the FLOPs that it took.

    Each layer adds to the other dimensions, so LayerNorm shrinks the position dimensions, and with them the next
    layer's attention logits: at the top of `base`, attention would be almost uniform. A trial sequence shows where
    their variance is too low, and the norm's gain is raised there.
    """
    embedding_config, layers = encoder.embeddings.config, encoder.each_layer()
    below_the_top = encoder.config.layers - 1
    reserved = _position_width_in_layers(encoder)
    length = min(_TRIAL_TOKENS, embedding_config.positions)
    ids = torch.linspace(0, embedding_config.vocabulary - 1, length).long()[None]
    hidden = encoder.embeddings(ids, torch.zeros_like(ids))
    if encoder.projection is not None:
        hidden = encoder.projection(hidden)
    trial_flops = FORWARD * encoder_macs(replace(encoder.config, layers=below_the_top), ids.numel())
    if len(layers) < encoder.config.layers:
        _raise_shared_gain(layers[0], hidden, reserved, below_the_top)
        return _SHARED_LAYER_TRIALS * trial_flops
    for layer in layers[:-1]:
        hidden = layer(hidden, None, 0.0)
        gain = _missing_gain(hidden[..., :reserved])
        layer.norm.weight[:reserved] *= gain
        hidden[..., :reserved] *= gain
    return trial_flops


def _raise_shared_gain(layer: Layer, inputs: Tensor, reserved: int, depths: int) -> None:
    """ALBERT has one gain for every depth. Each norm undoes part of the increase below it, so this iterates."""
    for _ in range(_SHARED_LAYER_TRIALS):
        hidden = inputs
        for _ in range(depths):
            hidden = layer(hidden, None, 0.0)
        layer.norm.weight[:reserved] *= _missing_gain(hidden[..., :reserved]) ** (1 / depths)


def _missing_gain(position: Tensor) -> Tensor:
    return (_LEAST_POSITION_VARIANCE / position.square().mean()).sqrt().clamp(min=1)


def _position_width_in_layers(encoder: Encoder) -> int:
    return min(position_width(encoder.embeddings.config.width), position_width(encoder.config.hidden))


def _point_layer_at_neighbours(layer: Layer, reserved: int, first_head: int, peak_logit: float) -> None:
    query, key, value = layer.qkv.weight.chunk(3)
    hidden = len(query)
    head_width = hidden // layer.heads
    used = min(reserved, head_width // 2 * 2)
    # After LayerNorm each dimension has unit variance, so an unscaled match is worth `used`.
    gain = math.sqrt(peak_logit * math.sqrt(head_width) / used)
    for head in range(layer.heads):
        angles = frequencies()[: used // 2] * _OFFSETS[(first_head + head) % len(_OFFSETS)]
        rotations = torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1).view(-1, 2, 2)
        rows = slice(head * head_width, head * head_width + used)
        query[rows], key[rows] = 0, 0
        query[rows, :used] = gain * torch.block_diag(*rotations)
        key[rows, :used] = gain * torch.eye(used)
    for matrix in (value, layer.attention_out.weight):
        matrix.normal_(std=_VALUE_GAIN / math.sqrt(hidden))
    value[:, :reserved] = 0
    layer.attention_out.weight[:reserved] = 0
    layer.down.weight[:reserved] = 0


# --- The matching head: it finds the same token in the other segment, and marks the tokens that have a match.
#
# Whether a passage's character is also in the question is the strongest cue in reading comprehension. The head uses two
# dimensions of the residual stream. One carries the segment. After the first layer, the other is about zero, or well
# above zero for a marked token.

MATCHING_WIDTH = 2
_SEGMENT_SIZE = 1.5  # after LayerNorm, where other dimensions have unit variance
_SAME_TOKEN_LOGIT = 16.0
_MATCHING_SEGMENT_LOGIT = 4.0
_FOLD_GAIN = 2.0


@torch.no_grad()
def reserve_matching_dimensions(embeddings: Embeddings, first: int) -> None:
    """The mark is initially minus the token's own segment. The head then adds the segment that it attends to."""
    size = _SEGMENT_SIZE * embedding_scale(embeddings.config.width)
    embeddings.word.weight[:, first : first + MATCHING_WIDTH] = 0
    embeddings.segment.weight[:2, first : first + MATCHING_WIDTH] = torch.tensor([[-size, size], [size, -size]])


@torch.no_grad()
def add_matching_head(encoder: Encoder, first: int) -> None:
    """Take over the first layer's last head. `first` is as given to `reserve_matching_dimensions`."""
    segment, mark, content = first, first + 1, first + MATCHING_WIDTH
    if encoder.projection is not None:
        encoder.projection.weight[:, segment:content] = encoder.projection.weight[segment:content] = 0
        encoder.projection.weight[segment:content, segment:content] = torch.eye(MATCHING_WIDTH)
    for layer in encoder.each_layer():
        layer.attention_out.weight[segment:content] = layer.down.weight[segment:content] = 0

    layer, hidden = encoder.each_layer()[0], encoder.config.hidden
    compare_across_segments(layer, segment, slice(content, hidden), _SAME_TOKEN_LOGIT, _MATCHING_SEGMENT_LOGIT)
    value, head = layer.qkv.weight.chunk(3)[2], hidden - hidden // layer.heads
    value[head] = 0
    value[head, segment] = 1
    layer.attention_out.weight[:, head] = 0
    layer.attention_out.weight[mark, head] = 1

    # The mark's sign depends on the segment, and would cancel in mean pooling. One hidden unit takes its magnitude.
    layer.up.weight[0] = layer.down.weight[:, 0] = 0
    layer.up.weight[0, mark], layer.down.weight[mark, 0] = -_FOLD_GAIN, 2 / _FOLD_GAIN


@torch.no_grad()
def compare_across_segments(
    layer: Layer, segment: int, compared: slice, match_logit: float, other_logit: float
) -> None:
    """Point the layer's last head at tokens that agree in the `compared` dimensions, and lie in the other segment."""
    query, key, _ = layer.qkv.weight.chunk(3)
    head_width = len(query) // layer.heads
    head, width = len(query) - head_width, compared.stop - compared.start
    used = min(head_width - 1, width)
    query[head:] = key[head:] = 0
    sketch = torch.nn.init.orthogonal_(torch.empty(used, width))
    rows = slice(head + 1, head + 1 + used)
    query[rows, compared] = key[rows, compared] = sketch * math.sqrt(match_logit * math.sqrt(head_width) / used)
    gain = math.sqrt(other_logit / 2 * math.sqrt(head_width)) / _SEGMENT_SIZE
    query[head, segment], key[head, segment] = gain, -gain


# --- The alignment head: it copies from the position in the other segment that has the same neighbours.
#
# It aligns a question with its passage, and a replaced token with the original. This is an induction head, which a
# small model does not find by itself in a short run, even on sequences that reward it. In the first layer, two heads
# write a sketch of each token's left and right neighbours into reserved dimensions of the residual stream. In the
# second, one head compares those sketches. It survives only if the loss uses what it copies from the first step on,
# so the vocabulary heads initially predict the tokens that the residual stream holds.

_SKETCH_GAIN = 0.75
_NEIGHBOUR_SHARPENING = 1.4
_SAME_NEIGHBOURS_LOGIT = 12.0
# A token matches its own neighbours perfectly, so its own segment needs a larger penalty than in the matching head.
_ALIGNMENT_SEGMENT_LOGIT = 10.0
_READING_GAIN = 0.5
_TUNED_WIDTH = 128


def context_dimensions(encoder: Encoder, segment: int) -> slice | None:
    """The dimensions that hold the neighbours' sketches, or None if the encoder has no room for the alignment head."""
    hidden, heads = encoder.config.hidden, encoder.config.heads
    start = segment + MATCHING_WIDTH
    stop = start + 3 * (hidden // heads) // 4
    has_room = len(encoder.layers) >= 2 and heads >= 3 and hidden - stop >= hidden // heads
    return slice(start, stop) if has_room else None


@torch.no_grad()
def shrink_segment_embeddings(embeddings: Embeddings) -> None:
    """Wider word embeddings have a smaller scale. Segment embeddings must follow, or they hide matching tokens."""
    embeddings.segment.weight.mul_(min(1.0, embedding_scale(embeddings.config.width) / embedding_scale(_TUNED_WIDTH)))


@torch.no_grad()
def add_alignment_head(encoder: Encoder, segment: int, context: slice) -> None:
    """Take over the second layer's last head. Without a projection, the word embeddings must be zero in `context`."""
    first, second = encoder.each_layer()[:2]
    hidden, head_width = encoder.config.hidden, encoder.config.hidden // encoder.config.heads
    content, context_width = slice(context.stop, hidden), context.stop - context.start
    if encoder.projection is not None:
        encoder.projection.weight[context] = 0

    (query, _, value), output = first.qkv.weight.chunk(3), first.attention_out.weight
    query[: 2 * head_width] *= _NEIGHBOUR_SHARPENING
    output[context] = 0
    for head in (0, head_width):  # these look one token to the left, and one to the right
        rows = slice(head, head + context_width)
        value[rows] = output[:, rows] = 0
        value[rows, content] = _sketch(context_width, content)
        output[context, rows] = _SKETCH_GAIN * torch.eye(context_width)

    compare_across_segments(second, segment, context, _SAME_NEIGHBOURS_LOGIT, _ALIGNMENT_SEGMENT_LOGIT)
    value, output, rows = second.qkv.weight.chunk(3)[2], second.attention_out.weight, slice(-head_width, None)
    # Scaled so that the copy is as long as a token's own embedding.
    copy = _sketch(head_width, content) * math.sqrt(math.sqrt((hidden - context.stop) / head_width))
    value[rows] = output[:, rows] = 0
    value[rows, content], output[content, rows] = copy, copy.T


@torch.no_grad()
def read_copied_tokens(network: MaskedLanguageModel, context: slice) -> None:
    """Make the head's dense layer map the residual stream back to the word embeddings that went into it."""
    projection, dense = network.encoder.projection, network.dense.weight
    embedded = torch.eye(len(dense)) if projection is None else projection.weight
    dense[:, context.stop :] += _READING_GAIN * torch.nn.functional.normalize(embedded[context.stop :], dim=0).T


def _sketch(width: int, dimensions: slice) -> Tensor:
    return torch.nn.init.orthogonal_(torch.empty(width, dimensions.stop - dimensions.start))
