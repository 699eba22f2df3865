"""Batches of sequences, their random numbers, and whole-word masking into a fixed number of slots.

A random number is a pure function of (seed, sequence number, stream, position). There is no generator state, so a
sequence gets the same mask in whichever process or micro-batch it lands, and a resumed run needs only its step number.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from chinese_electra.corpus.shards import Corpus
from chinese_electra.text.vocabulary import SpecialIds

# A pass over the words skips those that are too long for the remaining budget. Three leave almost none of it unspent.
_SELECTION_PASSES = 3
# MacBERT's shares of spans of one to four words are 40, 30, 20 and 10%.
_CUMULATIVE_SPAN_SHARES = (0.4, 0.7, 0.9)


class NoiseStream(IntEnum):
    """Each use of random numbers has its own stream."""

    ORDER = 1
    LAYOUT = 2
    WORDS = 3
    BUDGET = 4
    MASK_TOKEN = 5
    SAMPLING = 6
    DROPOUT = 7
    SPANS = 8
    SWAPPING = 9
    PERMUTATION = 10
    OVERLAP = 11
    COPYING = 12


def _signed(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def mix(state: Tensor) -> Tensor:
    """SplitMix64's mixing function, in signed arithmetic that wraps."""
    state = state + _signed(0x9E3779B97F4A7C15)
    state = (state ^ _shift(state, 30)) * _signed(0xBF58476D1CE4E5B9)
    state = (state ^ _shift(state, 27)) * _signed(0x94D049BB133111EB)
    return state ^ _shift(state, 31)


def _shift(state: Tensor, bits: int) -> Tensor:
    return (state >> bits) & ((1 << (64 - bits)) - 1)


def sequence_keys(seed: int, numbers: Tensor) -> Tensor:
    """Sequences are numbered through the whole run: step × batch size + index in the batch."""
    return mix(mix(torch.full_like(numbers, seed)) + numbers)


def uniform(keys: Tensor, stream: NoiseStream, columns: int) -> Tensor:
    """Return [batch, columns] of float64 on [0, 1), on the device of `keys`."""
    bits = mix(mix(keys + int(stream))[:, None] + torch.arange(columns, device=keys.device))
    return _shift(bits, 11).double() / (1 << 53)


@dataclass(frozen=True)
class MaskingConfig:
    unit: Literal["word", "token", "ngram"] = "word"
    rate: float = 0.15
    """The masking probability: the share of ordinary tokens that is chosen for prediction."""
    hidden_share: float = 0.85
    """The probability that a chosen token becomes [MASK]. Otherwise it stays as it is."""

    def slots(self, length: int) -> int:
        """The most tokens that can be chosen in one sequence. A fixed number keeps every shape static."""
        return max(1, math.ceil(self.rate * (length - 2)))


class SequenceBatch(NamedTuple):
    ids: Tensor
    segments: Tensor
    word_starts: Tensor
    keys: Tensor
    """[batch]: the seed of each sequence's random numbers. The others are [batch, length]."""

    def to(self, device: torch.device) -> "SequenceBatch":
        return SequenceBatch(*(field.to(device) for field in self))


class MaskedBatch(NamedTuple):
    ids: Tensor
    masked_ids: Tensor
    segments: Tensor
    positions: Tensor
    """[batch, slots], all different within a sequence."""
    weights: Tensor
    """[batch, slots]: 1 for a chosen position, 0 for a spare slot."""
    keys: Tensor
    word_starts: Tensor
    """Of the original text. Each special token is a word."""

    @property
    def targets(self) -> Tensor:
        return self.ids.gather(1, self.positions)

    def with_samples(self, samples: Tensor) -> Tensor:
        """The original ids, with each chosen position replaced by its slot's sample."""
        samples = torch.where(self.weights > 0, samples.view_as(self.positions), self.targets)
        return self.ids.scatter(1, self.positions, samples)

    def split(self, size: int) -> list["MaskedBatch"]:
        return [MaskedBatch(*parts) for parts in zip(*(field.split(size) for field in self), strict=True)]


def mask_sequences(
    batch: SequenceBatch, masking: MaskingConfig, special: SpecialIds, preference: Tensor | None = None
) -> MaskedBatch:
    """`preference` ([batch, length]) makes a word's probability proportional to the mean of its tokens' values."""
    ids = batch.ids
    length, slots = ids.shape[1], masking.slots(ids.shape[1])
    ordinary = (ids != special.cls) & (ids != special.sep) & (ids != special.pad) & (ids != special.mask)
    beside_special = ~ordinary | ~ordinary.roll(1, 1)
    starts = _span_starts(batch) if masking.unit == "ngram" else batch.word_starts
    starts = starts | beside_special | (masking.unit == "token")
    starts[:, 0] = True
    word_of_token = starts.cumsum(1) - 1
    word_lengths = torch.zeros_like(ids).scatter_add_(1, word_of_token, ordinary.long())

    # Rounding at random keeps the masking probability exact at any sequence length.
    budget = (masking.rate * ordinary.sum(1, keepdim=True) + uniform(batch.keys, NoiseStream.BUDGET, 1)).long()
    priorities = uniform(batch.keys, NoiseStream.WORDS, length)
    if preference is not None:  # sorting exponential variables samples without replacement, by their weights
        sums = torch.zeros_like(priorities).scatter_add_(1, word_of_token, preference.double())
        priorities = -(-priorities).log1p() / (sums / word_lengths.clamp(min=1)).clamp(min=1e-9)
    chosen_words = _choose_words(word_lengths, budget.clamp(1, slots), priorities)
    chosen = chosen_words.gather(1, word_of_token)

    positions = chosen.byte().argsort(dim=1, descending=True, stable=True)[:, :slots]
    is_masked = chosen & (uniform(batch.keys, NoiseStream.MASK_TOKEN, length) < masking.hidden_share)
    weights = chosen.gather(1, positions).float()
    masked_ids, word_starts = ids.masked_fill(is_masked, special.mask), batch.word_starts | beside_special
    return MaskedBatch(ids, masked_ids, batch.segments, positions, weights, batch.keys, word_starts)


def _span_starts(batch: SequenceBatch) -> Tensor:
    """Join the words into spans, which are then chosen as words are."""
    length = batch.ids.shape[1]
    draws = uniform(batch.keys, NoiseStream.SPANS, length)
    words = torch.stack([draws >= end for end in _CUMULATIVE_SPAN_SHARES]).sum(0) + 1
    first_words = (words.cumsum(1) - words).clamp(max=length - 1)
    opens_span = torch.zeros_like(batch.word_starts).scatter_(1, first_words, True)
    return batch.word_starts & opens_span.gather(1, (batch.word_starts.cumsum(1) - 1).clamp(min=0))


def _choose_words(lengths: Tensor, budget: Tensor, noise: Tensor) -> Tensor:
    """BERT's rule: take words in a random order, skipping any that would exceed the budget."""
    order = noise.argsort(1)
    lengths = lengths.gather(1, order)
    taken = torch.zeros_like(lengths, dtype=torch.bool)
    for _ in range(_SELECTION_PASSES):
        left = budget - (lengths * taken).sum(1, keepdim=True)
        fitting = ~taken & (lengths > 0) & (lengths <= left)
        taken |= fitting & ((lengths * fitting).cumsum(1) <= left)
    return torch.empty_like(taken).scatter_(1, order, taken)


def masked_sample(corpus: Corpus, length: int) -> list[tuple[str, bool]]:
    """The start of a corpus as (token, chosen) pairs, masked as pretraining would mask it."""
    stream = next(stream for source in corpus.sources if len(stream := corpus.stream(source, "train")))
    ids, starts = (torch.from_numpy(array)[None] for array in stream.read(0, min(length, len(stream))))
    batch = SequenceBatch(ids, torch.zeros_like(ids), starts, sequence_keys(0, torch.arange(1)))
    masked = mask_sequences(batch, MaskingConfig(), corpus.vocabulary.special)
    chosen = set(masked.positions[masked.weights > 0].tolist())
    return [(corpus.vocabulary.tokens[token], index in chosen) for index, token in enumerate(ids[0].tolist())]
