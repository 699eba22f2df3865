"""Starting weights under which one head copies from the place in the other segment that has the same neighbours.

It aligns a question with its passage, and a replaced token with the original. This is an induction head, which a
small model does not find by itself in a short run, even on sequences that reward it. In the first layer, two heads
write a sketch of each token's left and right neighbours into reserved dimensions of the residual stream. In the second,
one head compares those sketches. It lasts only if the loss reads what it copies from the first step on, so the
vocabulary heads start out predicting the tokens that the residual stream holds.
"""

import math

import torch
from torch import Tensor

from chinese_electra.model.encoder import Embeddings, Encoder
from chinese_electra.model.local_attention import table_scale
from chinese_electra.model.matching_head import MATCHING_WIDTH, compare_across_segments
from chinese_electra.model.networks import MaskedLanguageModel

_SKETCH_GAIN = 0.75
_NEIGHBOUR_SHARPENING = 1.4
_SAME_NEIGHBOURS_LOGIT = 12.0
# A token matches its own neighbours perfectly, so its own segment must be ruled out more firmly than for twins.
_OTHER_SEGMENT_LOGIT = 10.0
_READING_GAIN = 0.5
_TUNED_WIDTH = 128


def context_dimensions(encoder: Encoder, segment: int) -> slice | None:
    """Those that hold the neighbours, after the matching head's. None if the encoder has no room for the head."""
    hidden, heads = encoder.stack.hidden, encoder.stack.heads
    start = segment + MATCHING_WIDTH
    stop = start + 3 * (hidden // heads) // 4
    has_room = len(encoder.layers) >= 2 and heads >= 3 and hidden - stop >= hidden // heads
    return slice(start, stop) if has_room else None


@torch.no_grad()
def shrink_segment_embeddings(embeddings: Embeddings) -> None:
    """Wider word embeddings start smaller. Unless these shrink too, a token looks unalike in the two segments."""
    embeddings.segment.weight.mul_(min(1.0, table_scale(embeddings.tables.width) / table_scale(_TUNED_WIDTH)))


@torch.no_grad()
def add_alignment_head(encoder: Encoder, segment: int, context: slice) -> None:
    """Take over the second layer's last head. Without a projection, the word embeddings must be zero in `context`."""
    first, second = encoder.each_layer()[:2]
    hidden, head_width = encoder.stack.hidden, encoder.stack.hidden // encoder.stack.heads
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

    compare_across_segments(second, segment, context, _SAME_NEIGHBOURS_LOGIT, _OTHER_SEGMENT_LOGIT)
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
