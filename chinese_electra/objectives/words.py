"""Word losses: each position predicts where its word begins and ends, and its vector; [CLS] predicts their topic.

Detection and correction can be done from the neighbouring characters, and in a short run that is all that they teach.
A classifier or a tagger needs to know what whole words mean.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from chinese_electra.model.kernels import Linear, compiled_if
from chinese_electra.model.word_vectors import NEIGHBOUR_WIDTH, TOPIC_WIDTH, count_word_vectors
from chinese_electra.objectives.masking import MaskedBatch, mix

_BOUNDARY_WEIGHT, _SEQUENCE_TOPIC_WEIGHT = 0.3, 0.4
_TYPICAL_INVERSE_DOCUMENT_FREQUENCY = 4.0
_COUNTED_TOKENS_A_WORD = 256
_MOST_WORDS = 1 << 16
_PASSAGES_AT_A_TIME = 4096
_OFFSET_SHIFT = 32
_OUTPUTS = (2, 6, NEIGHBOUR_WIDTH, TOPIC_WIDTH)
"""The first two are for the boundaries. The next six are spare, as a GPU's fast products need a multiple of 8."""


def word_hashes(ids: Tensor, word_starts: Tensor) -> Tensor:
    """For each token, a hash of all the tokens of its word. All three are [batch, length]."""
    positions = torch.arange(ids.shape[1], device=ids.device)
    offsets = positions - (positions * word_starts).cummax(1).values
    words = word_starts.cumsum(1) - word_starts[:, :1].long()
    return torch.zeros_like(ids).scatter_add_(1, words, mix(ids + (offsets << _OFFSET_SHIFT))).gather(1, words)


class WordHead(nn.Module):
    """Its targets are parameters without gradients, so that a checkpoint holds them. A spare row is all zeros."""

    def __init__(self, hidden: int, counted_tokens: int) -> None:
        super().__init__()
        self.token = Linear(hidden, sum(_OUTPUTS))
        self.sequence = Linear(hidden, TOPIC_WIDTH)
        size = min(_MOST_WORDS, 1 + counted_tokens // _COUNTED_TOKENS_A_WORD)
        self.hashes = nn.Parameter(torch.full((size,), torch.iinfo(torch.int64).max), False)
        self.vectors = nn.Parameter(torch.zeros(size, NEIGHBOUR_WIDTH + TOPIC_WIDTH, dtype=torch.int8), False)
        self.rarity = nn.Parameter(torch.zeros(size), False)

    @torch.no_grad()
    def count(self, passages: Tensor, word_starts: Tensor) -> int:
        """Fill in the targets from a sample of the corpus, [passages, length]. Return the FLOPs that it took."""
        parts = zip(passages.split(_PASSAGES_AT_A_TIME), word_starts.split(_PASSAGES_AT_A_TIME), strict=True)
        hashes = torch.cat([word_hashes(ids, starts)[starts] for ids, starts in parts])
        numbers = np.repeat(np.arange(len(passages)), word_starts.sum(1).numpy())
        if (counted := count_word_vectors(hashes.numpy(), numbers, len(self.hashes))) is None:
            return 0
        size = len(counted.hashes)
        self.hashes[:size], self.rarity[:size] = counted.hashes, counted.inverse_document_frequency
        self.vectors[:size] = (127 * torch.cat([counted.neighbours, counted.topics], 1)).round()
        return counted.flops

    def forward(self, hidden: Tensor, batch: MaskedBatch, compiled: bool) -> Tensor:
        """The loss, summed over tokens. The targets are the original text's, so a replaced word must be inferred."""
        hashes = word_hashes(batch.ids, batch.word_starts)
        rows = torch.searchsorted(self.hashes, hashes).clamp(max=len(self.hashes) - 1)
        rarity = self.rarity.take(rows) * (self.hashes.take(rows) == hashes)
        by_token, topic = compiled_if(compiled, _token_loss_and_topic)(self, hidden, batch.word_starts, rows, rarity)
        by_sequence = _cosine_distance(self.sequence(hidden[:, 0]).to(topic.dtype), topic).sum()
        # A sequence's loss is weighted by its length, so that the losses of micro-batches add up.
        return by_token + _SEQUENCE_TOPIC_WEIGHT * hidden.shape[1] * by_sequence

    def macs(self, length: int) -> int:
        return length * self.token.weight.numel() + self.sequence.weight.numel()


def _token_loss_and_topic(
    head: WordHead, hidden: Tensor, word_starts: Tensor, rows: Tensor, rarity: Tensor
) -> tuple[Tensor, Tensor]:
    dtype = rarity.dtype
    logits, _, neighbours, topics = head.token(hidden).to(dtype).split(_OUTPUTS, 2)
    true_neighbours, true_topics = (
        functional.embedding(rows, head.vectors).to(dtype).split([NEIGHBOUR_WIDTH, TOPIC_WIDTH], 2)
    )
    boundaries = torch.stack([word_starts, word_starts.roll(-1, 1)], 2).to(dtype)
    boundary_loss = functional.binary_cross_entropy_with_logits(logits, boundaries, reduction="none").mean(2)
    by_token = (
        _BOUNDARY_WEIGHT * boundary_loss
        + _cosine_distance(neighbours, true_neighbours) * (rarity > 0)
        + _cosine_distance(topics, true_topics) * rarity / _TYPICAL_INVERSE_DOCUMENT_FREQUENCY
    )
    return by_token.sum(), (true_topics * (rarity * word_starts)[..., None]).sum(1)


def _cosine_distance(predicted: Tensor, targets: Tensor) -> Tensor:
    squares = predicted.square().sum(-1) * targets.square().sum(-1)
    return 1 - (predicted * targets).sum(-1) * (squares + 1e-6).rsqrt()
