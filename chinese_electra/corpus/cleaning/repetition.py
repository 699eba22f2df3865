"""How much of each text of a batch repeats itself."""

import numpy as np

from chinese_electra.corpus.cleaning.batch import TextBatch, ngram_hashes
from chinese_electra.corpus.cleaning.letters import Letters, letter_table

REPEAT_NGRAM = 10
# About this many of a long text's n-grams are examined.
_SAMPLED_NGRAMS = 512


def repeated_share(batch: TextBatch) -> np.ndarray:
    """The letters that end a run of REPEAT_NGRAM letters seen earlier in the same text, as a share of all.

    A long text's distinct n-grams are counted in a sample, chosen by hash so that all copies of one are in or out.
    """
    letters = Letters(batch, letter_table())
    ngrams = np.maximum(letters.counts - REPEAT_NGRAM + 1, 0)
    hashes = ngram_hashes(letters.hashes, REPEAT_NGRAM)
    rates = np.minimum(_SAMPLED_NGRAMS / np.maximum(ngrams, 1), 1)
    limits = np.repeat((rates * np.iinfo(np.uint32).max).astype(np.uint32), letters.counts)
    sampled = hashes <= limits[: len(hashes)]
    straddling = (letters.bounds[1:, None] - np.arange(1, REPEAT_NGRAM)).ravel()
    sampled[straddling[(straddling >= 0) & (straddling < len(hashes))]] = False

    starts = np.flatnonzero(sampled)
    sample_bounds = starts.searchsorted(letters.bounds)
    keys = np.repeat(np.arange(len(ngrams)) << 32, np.diff(sample_bounds)) | hashes.take(starts)
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    distinct = np.diff(sample_bounds - repeats.searchsorted(sample_bounds)) / rates
    return np.maximum(ngrams - distinct, 0) / np.maximum(letters.counts, 1)
