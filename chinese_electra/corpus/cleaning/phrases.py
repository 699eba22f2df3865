"""Look for hundreds of phrases in one pass. A regular expression of as many alternatives is a hundred times slower."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from chinese_electra.corpus.cleaning.batch import TextBatch, code_points, ngram_hashes

_SIEVE_BITS = 16


class PhraseFinder:
    """Finds where phrases may start, going by as many characters as the shortest has. The caller checks the rest."""

    def __init__(self, phrases: Iterable[str]) -> None:
        phrases = list(phrases)
        self._width = min(map(len, phrases))
        openings = code_points("".join(phrase[: self._width] for phrase in phrases))
        hashes = ngram_hashes(openings, self._width)[:: self._width]
        self._hashes, self._phrase_numbers = np.unique(hashes, return_index=True)
        self._sieve = np.zeros(1 << _SIEVE_BITS, bool)
        self._sieve[hashes >> (32 - _SIEVE_BITS)] = True

    def find(self, batch: TextBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions, and for each the number of the first phrase that opens in that way."""
        hashes, sieve_places = _openings(batch, self._width)
        positions = np.flatnonzero(self._sieve.take(sieve_places))
        places = self._hashes.searchsorted(hashes[positions])
        found = self._hashes.take(places, mode="clip") == hashes[positions]
        return positions[found], self._phrase_numbers[places[found]]


@lru_cache(1)
def _openings(batch: TextBatch, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Several finders in a row ask for the same."""
    hashes = ngram_hashes(batch.codes, width)
    return hashes, (hashes >> (32 - _SIEVE_BITS)).astype(np.intp)
