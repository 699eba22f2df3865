"""The matching loss: each position predicts which tokens at and around it also occur in the other segment.

It keeps the mark of the matching head alive up to the top layer, where the heads for pairs and for reading
comprehension read it. Other losses would use that room for something else.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from chinese_electra.model.kernels import compiled_if

_WINDOWS = ((0, 0), (-2, -1), (1, 2), (-8, -1), (1, 8))
"""The first and last offset of each stretch whose share of matched tokens is predicted."""
_REACH = max(abs(offset) for window in _WINDOWS for offset in window)
_SEQUENCE_WEIGHT = 0.5
_OUTPUTS = 8
"""One for each window, and the next for the sequence. A GPU's fast products need a multiple of 8."""


def matched_tokens(ids: Tensor, segments: Tensor, vocabulary_size: int) -> Tensor:
    """Whether each token also occurs in the other segment, [batch, length]."""
    seen = ids.new_zeros(len(ids), 2 * vocabulary_size, dtype=torch.bool).scatter_(1, 2 * ids + segments, True)
    return seen.gather(1, 2 * ids + 1 - segments)


def matching_targets(matched: Tensor, segments: Tensor) -> tuple[Tensor, Tensor]:
    """The share of matched tokens in each window, [batch, length, windows], and in the better matched segment."""
    length, sums = matched.shape[1], functional.pad(matched, (_REACH + 1, _REACH)).cumsum(1)
    windows = [
        (sums.narrow(1, _REACH + 1 + last, length) - sums.narrow(1, _REACH + first, length)) / (last - first + 1)
        for first, last in _WINDOWS
    ]
    sides = torch.stack([segments == 0, segments == 1])
    return torch.stack(windows, 2), ((matched * sides).sum(2) / sides.sum(2).clamp(min=1)).amax(0)


class MatchingHead(nn.Module):
    def __init__(self, hidden: int, vocabulary_size: int) -> None:
        super().__init__()
        self.output, self._vocabulary_size = nn.Linear(hidden, _OUTPUTS), vocabulary_size

    def forward(self, hidden: Tensor, ids: Tensor, segments: Tensor, compiled: bool) -> Tensor:
        """The loss, summed over tokens."""
        matched = matched_tokens(ids, segments, self._vocabulary_size)
        windows, whole = compiled_if(compiled, matching_targets)(matched.to(self.output.weight.dtype), segments)
        logits, loss = self.output(hidden).to(whole.dtype), functional.binary_cross_entropy_with_logits
        by_token = loss(logits[..., : len(_WINDOWS)], windows, reduction="sum") / len(_WINDOWS)
        by_sequence = loss(logits[:, 0, len(_WINDOWS)], whole, reduction="sum")
        return by_token + _SEQUENCE_WEIGHT * hidden.shape[1] * by_sequence

    def macs(self, length: int) -> int:
        return length * self.output.weight.numel()
