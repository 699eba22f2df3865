"""The data loader: cut windows from the token stream, and lay each out as one segment or two.

Sequence number n is a pure function of (seed, n). There is no state to save, and no index that grows with the corpus.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from chinese_electra.corpus.shards import Corpus, CorpusSource, TokenStream
from chinese_electra.objectives.masking import NoiseStream, SequenceBatch, mix, sequence_keys, uniform
from chinese_electra.pretraining.settings import Settings
from chinese_electra.text.vocabulary import SpecialIds

_MIXING_PERIOD = 1 << 16
_FEISTEL_ROUNDS = 4
# An overlapping pair is shaped like a question and its passage, or a hypothesis and its premise.
_SHORT_SEGMENT_SHARES = (0.125, 0.45)
_SPAN_START_PROBABILITY = 0.12
_COPIED_SPAN_SHARE = 0.85
_MOST_SPAN_SHIFT = 12


class Windows(NamedTuple):
    """Windows of the token stream, [batch, length - 2], before special tokens are put in."""

    text: Tensor
    word_starts: Tensor
    keys: Tensor


class SequenceLoader:
    """Each epoch of a source visits each of its windows once, in a new order and from a new offset."""

    def __init__(
        self,
        corpus: Corpus,
        split: str,
        length: int,
        seed: int,
        max_tokens: int | None = None,
        overlap_share: float = 0.0,
        single_share: float = Settings.single_segment_share,
    ) -> None:
        """With `max_tokens`, only the start of each source is used, in the training mix."""
        self._length, self._seed, self._special = length, seed, corpus.vocabulary.special
        self._overlap_share, self._single_share = overlap_share, single_share
        sources = [source for source in corpus.sources if getattr(source, split) and source.weight != 0]
        # Held-out sequences ignore the weights, which would repeat a small source's few documents.
        if split == "train" and any(source.weight is not None for source in sources):
            self.streams = [corpus.stream(source, split) for source in sources]
            self.shares = _normalised([source.weight or 1.0 for source in sources])
        else:
            shards = tuple(shard for source in sources for shard in getattr(source, split))
            self.streams, self.shares = [corpus.stream(CorpusSource("all", shards), "train")], [1.0]
        if max_tokens:
            shares = zip(self.streams, self.shares, strict=True)
            self.streams = [stream.first(max(length, round(max_tokens * share))) for stream, share in shares]
        self._turns, self._turn_ranks = _interleave(self.shares)
        self._turns_per_period = self._turns.bincount()

    @property
    def tokens(self) -> int:
        return sum(map(len, self.streams))

    def batch(self, numbers: Tensor) -> SequenceBatch:
        return self.lay_out(self.read(numbers))

    def read(self, numbers: Tensor) -> Windows:
        """The host's part of the work. Documents inside a window end with [SEP]."""
        return Windows(*self._windows(numbers), sequence_keys(self._seed, numbers))

    def lay_out(self, windows: Windows) -> SequenceBatch:
        return lay_out(*windows, self._special, self._overlap_share, self._single_share)

    def passages(self, max_tokens: int, length: int = 256) -> NDArray[np.int64]:
        return self.passages_and_word_starts(max_tokens, length)[0]

    def passages_and_word_starts(
        self, max_tokens: int, length: int = 256
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Evenly spaced passages, in the training mix, for statistics whose cost must not grow.

        A source that is shorter than a passage is left out, rather than shortening the others' passages.
        """
        length = min(length, max(map(len, self.streams)))
        parts = []
        for stream, share in zip(self.streams, self.shares, strict=True):
            if len(stream) < length:
                continue
            count = max(1, int(min(max_tokens * share, len(stream)) // length))
            parts.append(stream.read_many([index * len(stream) // count for index in range(count)], length))
        ids, word_starts = zip(*parts, strict=True)
        return np.concatenate(ids), np.concatenate(word_starts)

    def _windows(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        width = self._length - 2
        text, starts = np.empty((len(numbers), width), np.int64), np.empty((len(numbers), width), np.bool_)
        period, turn = numbers // _MIXING_PERIOD, numbers % _MIXING_PERIOD
        for index in self._turns[turn].unique().tolist():
            places = (self._turns[turn] == index).nonzero().squeeze(1)
            visits = period[places] * self._turns_per_period[index] + self._turn_ranks[turn[places]]
            stream, own = self.streams[index], places.numpy()
            text[own], starts[own] = stream.read_many(self._positions(stream, index, visits), width)
        return torch.from_numpy(text), torch.from_numpy(starts)

    def _positions(self, stream: TokenStream, index: int, visits: Tensor) -> list[int]:
        width = self._length - 2
        windows = math.ceil(len(stream) / width)
        keys = mix(sequence_keys(self._seed, visits // windows) + (index << 8) + int(NoiseStream.ORDER))
        return (shuffled(visits % windows, windows, keys) * width + keys % width).tolist()


def training_loader(corpus: Corpus, settings: Settings, length: int) -> SequenceLoader:
    slice_tokens = settings.repeats and settings.steps * settings.batch_size * settings.seq_len // settings.repeats
    layout = settings.segment_overlap, settings.single_segment_share
    return SequenceLoader(corpus, "train", length, settings.seed, slice_tokens, *layout)


def shuffled(indices: Tensor, size: int, keys: Tensor) -> Tensor:
    """Map indices through a permutation of range(size) chosen by `keys`, without building it.

    A Feistel network permutes the next power of four; results past the end go through it again.
    """
    half_bits = max(1, math.ceil((size - 1).bit_length() / 2))
    low = (1 << half_bits) - 1
    indices, pending = indices.clone(), torch.ones_like(indices, dtype=torch.bool)
    while pending.any():
        left, right, key = indices[pending] >> half_bits, indices[pending] & low, keys[pending]
        for turn in range(_FEISTEL_ROUNDS):
            left, right = right, left ^ (mix(key + right * _FEISTEL_ROUNDS + turn) & low)
        indices[pending] = left << half_bits | right
        pending = indices >= size
    return indices


def _normalised(weights: Sequence[float]) -> list[float]:
    return [weight / sum(weights) for weight in weights]


def _interleave(shares: Sequence[float]) -> tuple[Tensor, Tensor]:
    """Spread the sources evenly over a period. Return each turn's source, and how many turns it has had before."""
    counts = [max(1, int(share * _MIXING_PERIOD)) for share in shares]
    counts[int(np.argmax(counts))] += _MIXING_PERIOD - sum(counts)
    owners = torch.repeat_interleave(torch.tensor(counts))
    ranks = torch.cat([torch.arange(count) for count in counts])
    order = ((ranks.double() + 0.5) / torch.tensor(counts)[owners]).argsort(stable=True)
    return owners[order], ranks[order]


def lay_out(
    text: Tensor, word_starts: Tensor, keys: Tensor, special: SpecialIds, overlap_share: float, single_share: float
) -> SequenceBatch:
    """Make `[CLS] A [SEP] B [SEP]`, or in `single_share` of cases `[CLS] A [SEP]`, of each window in `text`.

    In `overlap_share` of the pairs, the shorter segment repeats spans of the longer.
    Like masking, it runs on the training device, so that the host only reads text.
    """
    width = text.shape[1]
    length = width + 2
    noise = uniform(keys, NoiseStream.LAYOUT, width + 1)

    # B begins at a random word, away from the ends of documents, and pushes the window's last token out.
    is_text = text != special.sep
    allowed = word_starts & is_text & is_text.roll(1, 1)
    allowed[:, 0] = allowed[:, -1] = False
    overlaps = uniform(keys, NoiseStream.OVERLAP, 1) < overlap_share
    positions = torch.arange(length, device=text.device)
    to_nearer_end = positions[:width].minimum(width - 1 - positions[:width]) / width
    is_uneven = (to_nearer_end >= _SHORT_SEGMENT_SHARES[0]) & (to_nearer_end <= _SHORT_SEGMENT_SHARES[1])
    cut = (noise[:, 1:] + allowed + (allowed & is_uneven & overlaps)).argmax(1, keepdim=True)
    is_pair = (noise[:, :1] >= single_share) & allowed.any(1, keepdim=True)
    middle = torch.where(is_pair, cut + 1, length)

    in_b = positions > middle
    taken_from = (positions - 1 - in_b.long()).clamp(0, width - 1)
    if overlap_share:
        copied_from, copied_starts = _copied_spans(is_text, word_starts, cut, keys)
        repeats = overlaps & is_pair
        text = torch.where(repeats, text.gather(1, copied_from), text)
        word_starts = torch.where(repeats, copied_starts, word_starts)
    ids = text.gather(1, taken_from).masked_fill_(positions == middle, special.sep)
    ids[:, 0], ids[:, -1] = special.cls, special.sep
    return SequenceBatch(ids, in_b.long(), word_starts.gather(1, taken_from), keys)


def _copied_spans(is_text: Tensor, word_starts: Tensor, cut: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return the position that each token is taken from, and the word starts that result.

    The shorter side of `cut` is divided into spans of about eight words. Most are overwritten with text from one
    stretch of the longer side, each shifted a little, so that their order is roughly kept.
    """
    width = is_text.shape[1]
    positions = torch.arange(width, device=cut.device)
    begins, copies, shifts, anchors = uniform(keys, NoiseStream.COPYING, 4 * width).chunk(4, 1)
    first_is_shorter = cut < width // 2
    is_shorter = (positions < cut) == first_is_shorter
    short_start, short_length = torch.where(first_is_shorter, 0, cut), torch.minimum(cut, width - cut)
    long_start = torch.where(first_is_shorter, cut, 0)
    long_end = torch.where(first_is_shorter, width - 1, cut)  # the window's last token is pushed out

    begins_span = (word_starts & (begins < _SPAN_START_PROBABILITY)) | (positions == short_start)
    span_start = (positions * begins_span).cummax(1).values
    anchor = long_start + (anchors[:, :1] * (long_end - long_start - short_length).clamp(min=0)).long()
    shift = ((2 * shifts.gather(1, span_start) - 1) * _MOST_SPAN_SHIFT).long()
    source_start = (anchor + span_start - short_start + shift).clamp(long_start, long_end - 1)
    source_start = (positions * word_starts).cummax(1).values.gather(1, source_start)
    source = source_start + positions - span_start

    is_copied = is_shorter & (copies.gather(1, span_start) < _COPIED_SPAN_SHARE) & (source < long_end)
    is_copied &= is_text & is_text.gather(1, source.clamp(0, width - 1))
    source = torch.where(is_copied, source, positions)
    return source, word_starts.gather(1, source) | (is_copied != is_copied.roll(1, 1))


def prefetch(loader: SequenceLoader, batches: Iterable[Tensor], device: torch.device) -> Iterator[SequenceBatch]:
    """Yield the batch for each tensor of sequence numbers on `device`. The next is read while a GPU works on it."""
    if device.type == "cpu":
        # The cores are already busy with the step, and a second thread would only fight it for them.
        yield from map(loader.batch, batches)
        return
    for windows in read_ahead(lambda numbers: _pinned(loader.read(numbers), device), batches):
        yield loader.lay_out(Windows(*(field.to(device, non_blocking=True) for field in windows)))


def _pinned(windows: Windows, device: torch.device) -> Windows:
    # A new thread's current device is GPU 0, where pinning would open a context for every process.
    with torch.cuda.device(device):
        return Windows(*(field.pin_memory() for field in windows))


def read_ahead(read: Callable[[Tensor], Windows], batches: Iterable[Tensor], depth: int = 2) -> Iterator[Windows]:
    with ThreadPoolExecutor(1) as reader:
        waiting: deque[Future[Windows]] = deque()
        for numbers in batches:
            waiting.append(reader.submit(read, numbers))
            if len(waiting) > depth:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
