"""Generators, and what the objectives that replace tokens with a generator's samples have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from chinese_electra.model.networks import MaskedLanguageModel
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.masking import MaskedBatch, NoiseStream, uniform
from chinese_electra.objectives.mlm import evaluate_masked, predict_masked

# --- Generators that learn nothing: they draw uniformly, by frequency, or by what is seen beside a token's neighbours.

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

    def forward(self, rows: MaskedBatch, noise: Tensor) -> Tensor:
        """A token for each slot, from `noise` of the same shape."""
        if self.kind != "bigram":
            return torch.searchsorted(self.ends, noise, right=True).clamp(max=len(self.ends) - 1)
        draw = (noise * 2 * _DRAWS_FOR_A_NEIGHBOUR).long()
        side = draw % 2
        neighbours = rows.ids.gather(1, (rows.positions + 2 * side - 1).clamp(0, rows.ids.shape[1] - 1))
        return self.beside[side, neighbours, draw // 2].long()


# --- What the objectives that replace tokens have in common: a generator whose samples are written into the rows.


@dataclass(frozen=True)
class DetectionConfig:
    weight: float = 50.0
    """Of the detection loss, against the generator's 1."""
    temperature: float = 1.0
    sharing: Literal["none", "embeddings", "disentangled", "everything"] = "embeddings"
    generator: Literal["network", "bigram", "unigram", "uniform"] = "network"
    training: Literal["joint", "two-stage", "adversarial"] = "joint"
    generator_stage_share: float = 0.5
    """In two stages, the share of the steps that train the generator alone."""
    correction_weight: float = 0.0
    """Of a loss under which the discriminator also names the original token at each chosen position."""
    summary_weight: float = 0.0
    """Of a loss under which its [CLS] names the chosen tokens, in no order. `mlm` takes this one too."""
    rival_summary_weight: float = 0.0
    """The same for `electra-15`, `replace-mlm`, `all-tokens-mlm` and `mask-proposal`, which `fast` leaves without."""


Generator = MaskedLanguageModel | CountedGenerator


class Replacing(Objective):
    """A subclass registers `generator` after its main network, which so owns whatever the two share."""

    generator: Generator
    detection: DetectionConfig

    def corrupt(self, rows: MaskedBatch) -> tuple[Tensor, Tensor]:
        """Return the generator's summed loss, and the rows with its samples written in."""
        noise = sampling_noise(rows)
        if isinstance(self.generator, CountedGenerator):
            return rows.weights.new_zeros(()), rows.written(self.generator(rows, noise))
        loss, samples, _ = predict_masked(self.generator, rows, noise.flatten(), self.detection.temperature)
        return loss, rows.written(samples)

    def evaluate_generator(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        return {} if isinstance(self.generator, CountedGenerator) else evaluate_masked(self.generator, batches)

    @torch.no_grad()
    def init_from_text(self, passages: Tensor) -> None:
        if isinstance(self.generator, CountedGenerator):
            self.generator.count(passages)


def sampling_noise(rows: MaskedBatch) -> Tensor:
    return uniform(rows.keys, NoiseStream.SAMPLING, rows.positions.shape[1])
