"""Vectors for the corpus's commonest words, from co-occurrence counts. They are training targets, and not exported.

A word is known by a hash of its token ids, so no dictionary of strings is needed.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.initialisation import association, count_pairs, principal_directions

NEIGHBOUR_WIDTH, TOPIC_WIDTH = 48, 96
_FEWEST_OCCURRENCES = 8
_CONTEXT_WORDS = 8000
"""Only this many of the commonest words are told apart as neighbours."""


class WordVectors(NamedTuple):
    hashes: Tensor
    """In ascending order. The other fields follow it."""
    neighbours: Tensor
    """From the words to its left and right. Names of people are close to each other here, as are names of places."""
    topics: Tensor
    """From the passages that it occurs in: latent semantic analysis."""
    inverse_document_frequency: Tensor
    flops: int


def count_word_vectors(hashes: NDArray[np.int64], passages: NDArray[np.int64], most_words: int) -> WordVectors | None:
    """`hashes` are the words of a text in order, and `passages` number their passages. None if no word is common."""
    distinct, counts = np.unique(hashes, return_counts=True)
    by_frequency = np.argsort(-counts, kind="stable")[:most_words]
    kept = np.sort(by_frequency[counts[by_frequency] >= _FEWEST_OCCURRENCES])
    size = len(kept)
    if not size:
        return None
    # Every other word shares one more row, which is dropped at the end.
    known = torch.from_numpy(distinct[kept])
    words = torch.searchsorted(known, torch.from_numpy(hashes)).clamp_(max=size - 1).numpy()
    words[known.numpy()[words] != hashes] = size

    ranks = np.append(np.argsort(np.argsort(-counts[kept], kind="stable")), size).clip(max=_CONTEXT_WORDS)
    shape = size + 1, min(size, _CONTEXT_WORDS) + 1
    sides = (words[:-1], words[1:]), (words[1:], words[:-1])
    beside = sparse.hstack([association(count_pairs(own, ranks[other], shape)) for own, other in sides], "csr")
    neighbours, neighbour_flops = _directions(beside, NEIGHBOUR_WIDTH, 0.5)

    occurs = count_pairs(words, passages, (size + 1, passages[-1] + 1))
    rarity = np.log((1 + occurs.shape[1]) / np.bincount(occurs.row, minlength=size + 1).clip(min=1)).astype(np.float32)
    rarity[size] = 0
    lengths = np.sqrt(np.bincount(occurs.col, rarity[occurs.row] ** 2)).clip(min=1e-6)
    occurs.data = (rarity[occurs.row] / lengths[occurs.col]).astype(np.float32)
    # Equal weights for the components keep the few largest sources of a corpus from deciding every direction.
    topics, topic_flops = _directions(occurs.tocsr(), TOPIC_WIDTH, 0.0)
    rows = neighbours[:size], topics[:size], torch.from_numpy(rarity[:size])
    return WordVectors(known, *rows, neighbour_flops + topic_flops)


def _directions(matrix: sparse.csr_array, width: int, power: float) -> tuple[Tensor, int]:
    vectors, flops = principal_directions(matrix, min(width, *matrix.shape), power)
    return functional.pad(vectors, (0, width - vectors.shape[1])), flops
