"""Cut full rows from the token stream. Row number n is a pure function of (seed, n): no state, and no table of rows."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from chinese_electra.corpus.store import Corpus, Source, TokenStream
from chinese_electra.objectives.masking import Rows
from chinese_electra.objectives.noise import Purpose, mix, row_keys, uniform
from chinese_electra.pretraining.settings import Settings

SINGLE_SEGMENT_SHARE = 0.1
_MIXING_PERIOD = 1 << 16
_FEISTEL_ROUNDS = 4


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

    def __init__(self, corpus: Corpus, split: str, length: int, seed: int, most_tokens: int | None = None) -> None:
        """With `most_tokens`, only the start of each source is used, in the mix of training."""
        self._length, self._seed, self._special = length, seed, corpus.vocabulary.special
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
        """Lay out `[CLS] A [SEP] B [SEP]`, or one time in ten `[CLS] A [SEP]`. Documents inside end with [SEP] too."""
        keys = row_keys(self._seed, numbers)
        text, starts = self._windows(numbers)
        width = self._length - 2
        noise = uniform(keys, Purpose.LAYOUT, width + 1)

        # B begins at a random word, away from the ends of documents, and pushes the window's last token out.
        is_text = text != self._special.sep
        allowed = starts & is_text & is_text.roll(1, 1)
        allowed[:, 0] = allowed[:, -1] = False
        cut = (noise[:, 1:] + allowed).argmax(1, keepdim=True)
        is_pair = (noise[:, :1] >= SINGLE_SEGMENT_SHARE) & allowed.any(1, keepdim=True)
        middle = torch.where(is_pair, cut + 1, self._length)

        columns = torch.arange(self._length)
        in_b = columns > middle
        taken_from = (columns - 1 - in_b.long()).clamp(0, width - 1)
        ids = text.gather(1, taken_from).masked_fill_(columns == middle, self._special.sep)
        ids[:, 0], ids[:, -1] = self._special.cls, self._special.sep
        return Rows(ids, in_b.long(), starts.gather(1, taken_from), keys)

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
            stream = self.streams[index]
            for place, position in zip(places.tolist(), self._positions(stream, index, visits), strict=True):
                text[place], starts[place] = stream.read(position, width)
        return torch.from_numpy(text), torch.from_numpy(starts)

    def _positions(self, stream: TokenStream, index: int, visits: Tensor) -> list[int]:
        width = self._length - 2
        windows = math.ceil(len(stream) / width)
        keys = mix(row_keys(self._seed, visits // windows) + (index << 8) + int(Purpose.ORDER))
        return (shuffled(visits % windows, windows, keys) * width + keys % width).tolist()


def training_loader(corpus: Corpus, settings: Settings, length: int) -> RowLoader:
    slice_tokens = settings.repeats and settings.steps * settings.batch_size * settings.seq_len // settings.repeats
    return RowLoader(corpus, "train", length, settings.seed, slice_tokens)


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
    for rows in read_ahead(lambda numbers: _pinned(loader.rows(numbers), device), batches):
        yield Rows(*(field.to(device, non_blocking=True) for field in rows))


def _pinned(rows: Rows, device: torch.device) -> Rows:
    # A new thread's current device is GPU 0, where pinning would open a context for every process.
    with torch.cuda.device(device):
        return Rows(*(field.pin_memory() for field in rows))


def read_ahead(read: Callable[[Tensor], Rows], batches: Iterable[Tensor], depth: int = 2) -> Iterator[Rows]:
    with ThreadPoolExecutor(1) as reader:
        waiting: deque[Future[Rows]] = deque()
        for numbers in batches:
            waiting.append(reader.submit(read, numbers))
            if len(waiting) > depth:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
