"""Character n-grams, weighted column for column as by scikit-learn's `TfidfVectorizer` with `sublinear_tf`.

Here an n-gram is one integer and not a string in a dictionary, which on a large file would take gigabytes.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from chinese_electra.tasks.batches import chunks

_LONGEST = 3
_BITS = 21
"""For one character. Three fit in a signed 64-bit integer."""
CHARACTERS_AT_ONCE = 500_000
_RUN_OF_SPACES = re.compile(r"\s\s+")


class NgramVectorizer:
    def __init__(self, texts: Sequence[str], longest: int) -> None:
        assert longest <= _LONGEST
        self._longest = longest
        self._vocabulary = np.zeros(0, np.int64)
        for chunk in chunks(texts, len, CHARACTERS_AT_ONCE):
            for _, ngrams in self._ngrams(chunk):
                found = np.concatenate([self._vocabulary, np.sort(ngrams)])
                found.sort(kind="stable")  # which merges two sorted runs in one pass
                self._vocabulary = found[np.diff(found, prepend=-1) != 0]
        texts_with = np.zeros(len(self._vocabulary), np.int64)
        for chunk in chunks(texts, len, CHARACTERS_AT_ONCE):
            np.add.at(texts_with, self._count(chunk).indices, 1)
        self._idf = np.log((len(texts) + 1) / (texts_with + 1)) + 1

    def transform(self, texts: Sequence[str]) -> sparse.csr_matrix:
        """A row of length 1 for each text. N-grams outside the vocabulary are left out."""
        weights = self._count(texts).astype(np.float64)
        weights.data = (np.log(weights.data) + 1) * self._idf[weights.indices]
        return normalize(weights, copy=False)

    def _count(self, texts: Sequence[str]) -> sparse.csr_matrix:
        counts = sparse.csr_matrix((len(texts), len(self._vocabulary)), dtype=np.float32)
        for rows, ngrams in self._ngrams(texts):
            columns = np.searchsorted(self._vocabulary, ngrams)
            known = self._vocabulary.take(columns, mode="clip") == ngrams
            counts += sparse.csr_matrix((np.ones(known.sum(), np.float32), (rows[known], columns[known])), counts.shape)
        return counts

    def _ngrams(self, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every n-gram with the index of its text, some at a time. The integers sort as the strings would."""
        texts = [_RUN_OF_SPACES.sub(" ", text.lower()) for text in texts]
        joined, ends = "".join(texts), np.cumsum(list(map(len, texts)))
        for first in range(0, len(joined), CHARACTERS_AT_ONCE):
            piece = joined[first : first + CHARACTERS_AT_ONCE + self._longest - 1]
            codes = np.frombuffer(piece.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.int64) + 1
            rows = np.searchsorted(ends, first + np.arange(len(piece)), "right")
            ngrams = np.zeros(len(piece), np.int64)
            for last in range(self._longest):
                starts = min(max(len(piece) - last, 0), CHARACTERS_AT_ONCE)
                ngrams = ngrams[:starts] | codes[last : last + starts] << _BITS * (_LONGEST - 1 - last)
                is_whole = rows[:starts] == rows[last : last + starts]
                yield rows[:starts][is_whole], ngrams[is_whole]
