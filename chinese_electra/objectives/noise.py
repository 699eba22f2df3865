"""Random numbers that are a pure function of (seed, row, purpose, column).

No generator state is involved, so a row gets the same mask whichever process or micro-batch it lands in, and a resumed
run needs only its step number. The mixer is SplitMix64's, in signed arithmetic that wraps.
"""

from enum import IntEnum

import torch
from torch import Tensor


class Purpose(IntEnum):
    ORDER = 1
    LAYOUT = 2
    WORDS = 3
    BUDGET = 4
    HIDING = 5
    SAMPLING = 6
    DROPOUT = 7
    SPANS = 8
    SWAPPING = 9
    PERMUTATION = 10
    OVERLAP = 11
    COPYING = 12


def _signed(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def mix(state: Tensor) -> Tensor:
    state = state + _signed(0x9E3779B97F4A7C15)
    state = (state ^ _shift(state, 30)) * _signed(0xBF58476D1CE4E5B9)
    state = (state ^ _shift(state, 27)) * _signed(0x94D049BB133111EB)
    return state ^ _shift(state, 31)


def _shift(state: Tensor, bits: int) -> Tensor:
    return (state >> bits) & ((1 << (64 - bits)) - 1)


def row_keys(seed: int, rows: Tensor) -> Tensor:
    """`rows` numbers rows through the whole run: step × batch size + place in the batch."""
    return mix(mix(torch.full_like(rows, seed)) + rows)


def uniform(keys: Tensor, purpose: Purpose, columns: int) -> Tensor:
    """Return [rows, columns] of float64 on [0, 1), on the device of `keys`."""
    bits = mix(mix(keys + int(purpose))[:, None] + torch.arange(columns, device=keys.device))
    return _shift(bits, 11).double() / (1 << 53)
