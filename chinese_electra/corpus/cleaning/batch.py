"""Many texts as one array of code points, so that a step costs a few numpy calls and no Python loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")

# Large enough to hide numpy's cost per call, and small enough that the arrays of one step stay in the cache.
BATCH_CHARACTERS = 1 << 18
_ODD_MULTIPLIER = 0x9E3779B97F4A7C15


def in_batches(
    items: Iterable[Item], length: Callable[[Item], int], size: int = BATCH_CHARACTERS
) -> Iterator[list[Item]]:
    batch: list[Item] = []
    characters = 0
    for item in items:
        batch.append(item)
        characters += length(item) + 1
        if characters >= size:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


class TextBatch:
    """Texts end to end, each followed by a line feed. Text `i` and its line feed span `bounds[i] : bounds[i + 1]`."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.joined = "\n".join([*texts, ""])
        self.codes = code_points(self.joined)
        self.lengths = np.fromiter(map(len, texts), np.intp, len(texts))
        self.bounds = np.concatenate(([0], np.cumsum(self.lengths + 1)))

    def owners(self, positions: np.ndarray) -> np.ndarray:
        """The text that each position lies in."""
        return self.bounds.searchsorted(positions, "right") - 1

    def count(self, marked: np.ndarray) -> np.ndarray:
        """How many of each text's characters are marked."""
        return np.add.reduceat(marked.view(np.uint8), self.bounds[:-1], dtype=np.int32)


def scramble(values: np.ndarray) -> np.ndarray:
    """SplitMix64's output function. Stored hashes depend on it, and numpy's generators may change between releases."""
    values = values.astype(np.uint64) + np.uint64(_ODD_MULTIPLIER)
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def ngram_hashes(values: np.ndarray, n: int) -> np.ndarray:
    """A polynomial hash of every `n` values in a row, in about log2(n) passes. Its high bits are the good ones."""
    count = len(values) - n + 1
    if count <= 0:
        return values[:0]
    kind, modulus = values.dtype.type, 1 << 8 * values.itemsize
    hashes, width = values, 1
    for bit in f"{n:b}"[1:]:
        doubled = hashes[:-width] * kind(pow(_ODD_MULTIPLIER, width, modulus))
        doubled += hashes[width:]
        hashes, width = doubled, 2 * width
        if bit == "1":
            hashes = hashes[:-1] * kind(_ODD_MULTIPLIER % modulus)
            hashes += values[width:]
            width += 1
    return hashes * kind(_ODD_MULTIPLIER % modulus)


def span_hashes(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """A 64-bit polynomial hash of each `values[start:stop]`, from one running sum, whatever their number and length."""
    powers, inverse_powers = _powers(1 << max(len(values), 2 * BATCH_CHARACTERS - 1).bit_length())
    sums = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(values * powers[: len(values)], out=sums[1:])
    return (sums[stops] - sums[starts]) * inverse_powers[starts]


@lru_cache(1)
def _powers(count: int) -> list[np.ndarray]:
    bases = _ODD_MULTIPLIER, pow(_ODD_MULTIPLIER, -1, 1 << 64)
    return [np.cumprod(np.full(count, base, np.uint64)) for base in bases]
