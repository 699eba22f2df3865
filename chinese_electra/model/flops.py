"""FLOPs that a training row really needs: matrix products only, a multiply-add as two, backward as twice forward.

The ELECTRA paper counts otherwise (look-ups as dense products, backward as once forward), so its totals differ.
"""

from chinese_electra.model.networks import MaskedLanguageModel, Network, SummaryHead
from chinese_electra.model.shape import Stack

FORWARD, TRAINING = 2, 6
"""FLOPs for each multiply-add of the forward pass."""


def stack_products(stack: Stack, length: int) -> int:
    """Multiply-adds of the layers' forward pass over one row."""
    layer = 4 * stack.hidden**2 + 2 * stack.hidden * stack.feed_forward + 2 * length * stack.hidden
    return length * stack.layers * layer


def head_products(network: Network, length: int, slots: int) -> int:
    """For one row of `length` tokens, of which `slots` reach the vocabulary head."""
    hidden, tables = network.encoder.stack.hidden, network.encoder.embeddings.tables
    if isinstance(network, MaskedLanguageModel):
        return slots * tables.width * (hidden + tables.vocabulary)
    return length * hidden * (hidden + 1)


def network_products(network: Network, length: int, slots: int) -> int:
    if isinstance(network, SummaryHead):
        return head_products(network, length, 1)
    encoder = network.encoder
    projection = 0 if encoder.projection is None else length * encoder.projection.weight.numel()
    return stack_products(encoder.stack, length) + projection + head_products(network, length, slots)
