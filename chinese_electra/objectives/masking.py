"""Batches of sequences, their deterministic random numbers, and whole-word masking."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from chinese_electra.corpus.shards import Corpus
from chinese_electra.text.vocabulary import SpecialIds

# --- Random numbers that are a pure function of (seed, row, purpose, column).
#
# No generator state is involved, so a row gets the same mask whichever process or micro-batch it lands in, and a
# resumed run needs only its step number. The mixer is SplitMix64's, in signed arithmetic that wraps.


class NoiseStream(IntEnum):
    ORDER = 1
    LAYOUT = 2
    WORDS = 3
    BUDGET = 4
    HIDING = 5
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
    state = state + _signed(0x9E3779B97F4A7C15)
    state = (state ^ _shift(state, 30)) * _signed(0xBF58476D1CE4E5B9)
    state = (state ^ _shift(state, 27)) * _signed(0x94D049BB133111EB)
    return state ^ _shift(state, 31)


def _shift(state: Tensor, bits: int) -> Tensor:
    return (state >> bits) & ((1 << (64 - bits)) - 1)


def sequence_keys(seed: int, rows: Tensor) -> Tensor:
    """`rows` numbers rows through the whole run: step × batch size + place in the batch."""
    return mix(mix(torch.full_like(rows, seed)) + rows)


def uniform(keys: Tensor, purpose: NoiseStream, columns: int) -> Tensor:
    """Return [rows, columns] of float64 on [0, 1), on the device of `keys`."""
    bits = mix(mix(keys + int(purpose))[:, None] + torch.arange(columns, device=keys.device))
    return _shift(bits, 11).double() / (1 << 53)


# --- Whole-word masking, drawn for a whole batch at once into a fixed number of weighted slots.

# Each pass goes on past a word that was too long for what is left of the budget. Three leave almost none unspent.
_PASSES = 3
# MacBERT's shares of spans of one to four words are 40, 30, 20 and 10%.
_SPAN_SHARE_ENDS = (0.4, 0.7, 0.9)


@dataclass(frozen=True)
class MaskingConfig:
    unit: Literal["word", "token", "ngram"] = "word"
    rate: float = 0.15
    """Share of a row's ordinary tokens that is chosen for prediction."""
    hidden_share: float = 0.85
    """Share of chosen tokens that becomes [MASK], decided token by token. The rest stay as they are."""

    def slots(self, length: int) -> int:
        return max(1, math.ceil(self.rate * (length - 2)))


class SequenceBatch(NamedTuple):
    ids: Tensor
    segments: Tensor
    word_starts: Tensor
    keys: Tensor
    """[rows]: the source of each row's random numbers. The others are [rows, length]."""


class MaskedBatch(NamedTuple):
    ids: Tensor
    masked_ids: Tensor
    segments: Tensor
    positions: Tensor
    """[rows, slots], all different within a row."""
    weights: Tensor
    """[rows, slots]: 1 for a chosen position, 0 for a spare slot."""
    keys: Tensor

    @property
    def targets(self) -> Tensor:
        return self.ids.gather(1, self.positions)

    def written(self, samples: Tensor) -> Tensor:
        """The original rows with a sample, of one for each slot, at each chosen position."""
        samples = torch.where(self.weights > 0, samples.view_as(self.positions), self.targets)
        return self.ids.scatter(1, self.positions, samples)

    def split(self, rows: int) -> list["MaskedBatch"]:
        return [MaskedBatch(*parts) for parts in zip(*(field.split(rows) for field in self), strict=True)]


def mask_sequences(
    rows: SequenceBatch, masking: MaskingConfig, special: SpecialIds, preference: Tensor | None = None
) -> MaskedBatch:
    """`preference` ([rows, length]) makes a word likelier in proportion to its tokens' mean."""
    ids = rows.ids
    length, slots = ids.shape[1], masking.slots(ids.shape[1])
    ordinary = (ids != special.cls) & (ids != special.sep) & (ids != special.pad) & (ids != special.mask)
    starts = _span_starts(rows) if masking.unit == "ngram" else rows.word_starts
    starts = starts | ~ordinary | ~ordinary.roll(1, 1) | (masking.unit == "token")
    starts[:, 0] = True
    word_of_token = starts.cumsum(1) - 1
    word_lengths = torch.zeros_like(ids).scatter_add_(1, word_of_token, ordinary.long())

    # Rounding at random keeps the mean rate exact at any row length.
    budget = (masking.rate * ordinary.sum(1, keepdim=True) + uniform(rows.keys, NoiseStream.BUDGET, 1)).long()
    turns = uniform(rows.keys, NoiseStream.WORDS, length)
    if preference is not None:  # a race of exponential clocks, which draws without replacement by these rates
        rates = torch.zeros_like(turns).scatter_add_(1, word_of_token, preference.double()) / word_lengths.clamp(min=1)
        turns = -(-turns).log1p() / rates.clamp(min=1e-9)
    chosen_words = _choose_words(word_lengths, budget.clamp(1, slots), turns)
    chosen = chosen_words.gather(1, word_of_token)

    positions = chosen.byte().argsort(dim=1, descending=True, stable=True)[:, :slots]
    hidden = chosen & (uniform(rows.keys, NoiseStream.HIDING, length) < masking.hidden_share)
    weights = chosen.gather(1, positions).float()
    return MaskedBatch(ids, ids.masked_fill(hidden, special.mask), rows.segments, positions, weights, rows.keys)


def _span_starts(rows: SequenceBatch) -> Tensor:
    """Join the words into spans, which are then chosen as words are."""
    length = rows.ids.shape[1]
    draws = uniform(rows.keys, NoiseStream.SPANS, length)
    words = torch.stack([draws >= end for end in _SPAN_SHARE_ENDS]).sum(0) + 1
    opens_span = torch.zeros_like(rows.word_starts).scatter_(1, (words.cumsum(1) - words).clamp(max=length - 1), True)
    return rows.word_starts & opens_span.gather(1, (rows.word_starts.cumsum(1) - 1).clamp(min=0))


def _choose_words(lengths: Tensor, budget: Tensor, noise: Tensor) -> Tensor:
    """BERT's rule: take words in a random order, skipping any that would exceed the budget."""
    order = noise.argsort(1)
    lengths = lengths.gather(1, order)
    taken = torch.zeros_like(lengths, dtype=torch.bool)
    for _ in range(_PASSES):
        left = budget - (lengths * taken).sum(1, keepdim=True)
        fitting = ~taken & (lengths > 0) & (lengths <= left)
        taken |= fitting & ((lengths * fitting).cumsum(1) <= left)
    return torch.empty_like(taken).scatter_(1, order, taken)


def masked_sample(corpus: Corpus, length: int) -> list[tuple[str, bool]]:
    """The start of a corpus as (token, chosen) pairs, masked as pretraining would mask it."""
    stream = next(stream for source in corpus.sources if len(stream := corpus.stream(source, "train")))
    ids, starts = (torch.from_numpy(array)[None] for array in stream.read(0, min(length, len(stream))))
    rows = SequenceBatch(ids, torch.zeros_like(ids), starts, sequence_keys(0, torch.arange(1)))
    masked = mask_sequences(rows, MaskingConfig(), corpus.vocabulary.special)
    chosen = set(masked.positions[masked.weights > 0].tolist())
    return [(corpus.vocabulary.tokens[token], index in chosen) for index, token in enumerate(ids[0].tolist())]
