"""The letters of a batch, as `text.letters` defines them, hashed and with their places."""

from functools import cache

import numpy as np

from chinese_electra.corpus.cleaning.batch import TextBatch, scramble
from chinese_electra.text.letters import letter_codes


@cache
def letter_table() -> np.ndarray:
    """Code point -> a 32-bit hash of its letter, or 0 for what is no letter."""
    codes = letter_codes()
    return np.where(codes != 0, np.maximum(scramble(codes) >> 32, 1), 0).astype(np.uint32)


class Letters:
    """The hashed letters of a batch. Those of text `i` span `bounds[i] : bounds[i + 1]`."""

    def __init__(self, batch: TextBatch, table: np.ndarray) -> None:
        hashes = table.take(batch.codes, mode="clip")
        self.positions = np.flatnonzero(hashes != 0)
        """Where each letter is in the batch."""
        self.hashes = hashes.take(self.positions)
        self.bounds = self.positions.searchsorted(batch.bounds)
        self.counts = np.diff(self.bounds)
