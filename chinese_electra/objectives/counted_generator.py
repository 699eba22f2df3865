"""Generators that learn nothing: they draw uniformly, by frequency, or by what is seen beside a token's neighbours."""

import torch
from torch import Tensor, nn

from chinese_electra.objectives.masking import MaskedRows

_DRAWS_FOR_A_NEIGHBOUR = 128


class CountedGenerator(nn.Module):
    """Its tables are parameters without gradients, so that a checkpoint holds them."""

    def __init__(self, kind: str, vocabulary: int) -> None:
        super().__init__()
        self.kind = kind
        self.ends = nn.Parameter(torch.arange(1, vocabulary + 1, dtype=torch.float64) / vocabulary, False)
        shape = 2, vocabulary, _DRAWS_FOR_A_NEIGHBOUR * (kind == "bigram")
        self.beside = nn.Parameter(torch.zeros(shape, dtype=torch.int32), False)

    def count(self, passages: Tensor) -> None:
        size = len(self.ends)
        if self.kind != "uniform":
            self.ends.copy_(passages.flatten().bincount(minlength=size).double().cumsum(0) / passages.numel())
        if self.kind == "bigram":
            left, right = passages[:, :-1].flatten(), passages[:, 1:].flatten()
            for side, (neighbours, tokens) in enumerate(((left, right), (right, left))):
                counts = neighbours.bincount(minlength=size)[:, None]
                places = counts.cumsum(0) - counts + (torch.rand(size, _DRAWS_FOR_A_NEIGHBOUR) * counts).long()
                self.beside[side] = tokens[neighbours.argsort()][places.clamp(max=len(tokens) - 1)]

    def forward(self, rows: MaskedRows, noise: Tensor) -> Tensor:
        """A token for each slot, from `noise` of the same shape."""
        if self.kind != "bigram":
            return torch.searchsorted(self.ends, noise, right=True).clamp(max=len(self.ends) - 1)
        draw = (noise * 2 * _DRAWS_FOR_A_NEIGHBOUR).long()
        side = draw % 2
        neighbours = rows.ids.gather(1, (rows.positions + 2 * side - 1).clamp(0, rows.ids.shape[1] - 1))
        return self.beside[side, neighbours, draw // 2].long()
