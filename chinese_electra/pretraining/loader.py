"""Cut full rows from the token stream. Row number n is a pure function of (seed, n): no state, and no table of rows."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from chinese_electra.corpus.store import Corpus, Source, TokenStream
from chinese_electra.objectives.masking import Rows
from chinese_electra.objectives.noise import Purpose, mix, row_keys
from chinese_electra.pretraining.segments import lay_out
from chinese_electra.pretraining.settings import Settings

_MIXING_PERIOD = 1 << 16
_FEISTEL_ROUNDS = 4


class Windows(NamedTuple):
    """Stretches of the token stream, [rows, length - 2], before special tokens are put in."""

    text: Tensor
    word_starts: Tensor
    keys: Tensor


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


class RowLoader:
    """Each epoch of a source visits each of its windows once, in a new order and from a new offset."""

    def __init__(
        self,
        corpus: Corpus,
        split: str,
        length: int,
        seed: int,
        most_tokens: int | None = None,
        overlap_share: float = 0.0,
    ) -> None:
        """With `most_tokens`, only the start of each source is used, in the mix of training."""
        self._length, self._seed, self._special = length, seed, corpus.vocabulary.special
        self._overlap_share = overlap_share
        sources = [source for source in corpus.sources if getattr(source, split) and source.weight != 0]
        # Held-out rows ignore the weights, which would repeat a small source's few documents.
        if split == "train" and any(source.weight is not None for source in sources):
            self.streams = [corpus.stream(source, split) for source in sources]
            self.shares = _normalised([source.weight or 1.0 for source in sources])
        else:
            shards = tuple(shard for source in sources for shard in getattr(source, split))
            self.streams, self.shares = [corpus.stream(Source("all", shards), "train")], [1.0]
        if most_tokens:
            shares = zip(self.streams, self.shares, strict=True)
            self.streams = [stream.first(max(length, round(most_tokens * share))) for stream, share in shares]
        self._turns, self._turn_ranks = _interleave(self.shares)
        self._turns_per_period = self._turns.bincount()

    @property
    def tokens(self) -> int:
        return sum(map(len, self.streams))

    def rows(self, numbers: Tensor) -> Rows:
        return self.lay_out(self.read(numbers))

    def read(self, numbers: Tensor) -> Windows:
        """The host's part of the work. Documents inside a window end with [SEP]."""
        return Windows(*self._windows(numbers), row_keys(self._seed, numbers))

    def lay_out(self, windows: Windows) -> Rows:
        return lay_out(*windows, self._special, self._overlap_share)

    def passages(self, most_tokens: int, length: int = 256) -> NDArray[np.int64]:
        """Evenly spaced stretches of text, in the mix of training, for statistics whose cost must not grow."""
        length = min(length, *map(len, self.streams))
        passages = []
        for stream, share in zip(self.streams, self.shares, strict=True):
            count = max(1, int(min(most_tokens * share, len(stream)) // length))
            passages += [stream.read(index * len(stream) // count, length)[0] for index in range(count)]
        return np.stack(passages)

    def _windows(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        width = self._length - 2
        text, starts = np.empty((len(numbers), width), np.int64), np.empty((len(numbers), width), np.bool_)
        period, turn = numbers // _MIXING_PERIOD, numbers % _MIXING_PERIOD
        for index in self._turns[turn].unique().tolist():
            places = (self._turns[turn] == index).nonzero().squeeze(1)
            visits = period[places] * self._turns_per_period[index] + self._turn_ranks[turn[places]]
            stream, rows = self.streams[index], places.numpy()
            text[rows], starts[rows] = stream.read_many(self._positions(stream, index, visits), width)
        return torch.from_numpy(text), torch.from_numpy(starts)

    def _positions(self, stream: TokenStream, index: int, visits: Tensor) -> list[int]:
        width = self._length - 2
        windows = math.ceil(len(stream) / width)
        keys = mix(row_keys(self._seed, visits // windows) + (index << 8) + int(Purpose.ORDER))
        return (shuffled(visits % windows, windows, keys) * width + keys % width).tolist()


def training_loader(corpus: Corpus, settings: Settings, length: int) -> RowLoader:
    slice_tokens = settings.repeats and settings.steps * settings.batch_size * settings.seq_len // settings.repeats
    return RowLoader(corpus, "train", length, settings.seed, slice_tokens, settings.segment_overlap)


def _normalised(weights: Sequence[float]) -> list[float]:
    return [weight / sum(weights) for weight in weights]


def _interleave(shares: Sequence[float]) -> tuple[Tensor, Tensor]:
    """Spread the sources evenly over a period. Return whose each turn is, and how many it has had before."""
    counts = [max(1, int(share * _MIXING_PERIOD)) for share in shares]
    counts[int(np.argmax(counts))] += _MIXING_PERIOD - sum(counts)
    owners = torch.repeat_interleave(torch.tensor(counts))
    ranks = torch.cat([torch.arange(count) for count in counts])
    order = ((ranks.double() + 0.5) / torch.tensor(counts)[owners]).argsort(stable=True)
    return owners[order], ranks[order]


def prefetch(loader: RowLoader, batches: Iterable[Tensor], device: torch.device) -> Iterator[Rows]:
    """Yield the rows of each batch of row numbers on `device`, reading the next while a GPU works on this one."""
    if device.type == "cpu":
        # The cores are already busy with the step, and a second thread would only fight it for them.
        yield from map(loader.rows, batches)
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
