"""Starting weights under which one head finds each token's twin in the other segment, and marks the token if it does.

Whether a passage's character is also in the question is the strongest cue in reading comprehension, and a small model
takes very long to discover how to compute it. Two dimensions of the residual stream serve: one carries the segment, and
the other ends the first layer at about zero, or well above for a marked token.
"""

import math

import torch

from chinese_electra.model.encoder import Embeddings, Encoder, Layer
from chinese_electra.model.local_attention import table_scale

MATCHING_WIDTH = 2
_SEGMENT_SIZE = 1.5
"""After LayerNorm, where other dimensions have unit variance."""
_TWIN_LOGIT = 16.0
_OTHER_SEGMENT_LOGIT = 4.0
_FOLD_GAIN = 2.0


@torch.no_grad()
def reserve_matching_dimensions(embeddings: Embeddings, first: int) -> None:
    """The mark starts as minus the token's own segment. The head then adds the segment that it looked at."""
    size = _SEGMENT_SIZE * table_scale(embeddings.tables.width)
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

    layer, hidden = encoder.each_layer()[0], encoder.stack.hidden
    compare_across_segments(layer, segment, slice(content, hidden), _TWIN_LOGIT, _OTHER_SEGMENT_LOGIT)
    value, head = layer.qkv.weight.chunk(3)[2], hidden - hidden // layer.heads
    value[head] = 0
    value[head, segment] = 1
    layer.attention_out.weight[:, head] = 0
    layer.attention_out.weight[mark, head] = 1

    # The mark's sign now tells the segment, and would cancel in a mean over the row. One unit folds it upward.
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
