"""Group sequences of similar length, so that little of a batch is padding. Imports no torch."""

from collections.abc import Iterator, Sequence

import numpy as np

# Sorting a whole epoch would give the same batches every time.
_BATCHES_PER_POOL = 32
GPU_SHARE_FOR_A_PASS = 0.1
"""Of a card's memory, for the activations of one pass, so that several workers fit beside each other."""
_GPU_PASS_TOKENS = (32768, 16384, 8192)


def training_batches(
    lengths: Sequence[int], batch_size: int, seed: int, *, grouped: bool = True
) -> Iterator[list[int]]:
    """Batches of indices, epoch after epoch without end. Each epoch holds each sequence once."""
    generator = np.random.default_rng(seed)
    pool_size = batch_size * (_BATCHES_PER_POOL if grouped else 1)
    while True:
        shuffled = generator.permutation(len(lengths)).tolist()
        batches = []
        for start in range(0, len(shuffled), pool_size):
            pool = sorted(shuffled[start : start + pool_size], key=lengths.__getitem__)
            batches += [pool[index : index + batch_size] for index in range(0, len(pool), batch_size)]
        for index in generator.permutation(len(batches)):
            yield batches[index]


def micro_batches(indices: Sequence[int], lengths: Sequence[int], most_tokens: int) -> list[list[int]]:
    """Split sequences, longest first, into groups of at most `most_tokens` once padded."""
    groups: list[list[int]] = []
    for index in sorted(indices, key=lengths.__getitem__, reverse=True):
        if not groups or (len(groups[-1]) + 1) * lengths[groups[-1][0]] > most_tokens:
            groups.append([])
        groups[-1].append(index)
    return groups


def gpu_pass_tokens(bytes_per_token: int, card_bytes: int, fewest: int) -> int:
    """A pass launches the same kernels whatever its size, so a card with enough memory takes a whole batch at once."""
    room = GPU_SHARE_FOR_A_PASS * card_bytes
    return next((tokens for tokens in _GPU_PASS_TOKENS if tokens * bytes_per_token <= room), fewest)
