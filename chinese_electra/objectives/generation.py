"""What the objectives that replace tokens have in common: a generator whose samples are written into the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from chinese_electra.model.networks import MaskedLanguageModel
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.counted_generator import CountedGenerator
from chinese_electra.objectives.masking import MaskedRows
from chinese_electra.objectives.mlm import evaluate_masked, predict_masked
from chinese_electra.objectives.noise import Purpose, uniform


@dataclass(frozen=True)
class Detection:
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
    detection: Detection

    def corrupt(self, rows: MaskedRows) -> tuple[Tensor, Tensor]:
        """Return the generator's summed loss, and the rows with its samples written in."""
        noise = sampling_noise(rows)
        if isinstance(self.generator, CountedGenerator):
            return rows.weights.new_zeros(()), rows.written(self.generator(rows, noise))
        loss, samples, _ = predict_masked(self.generator, rows, noise.flatten(), self.detection.temperature)
        return loss, rows.written(samples)

    def evaluate_generator(self, batches: Sequence[MaskedRows]) -> dict[str, float]:
        return {} if isinstance(self.generator, CountedGenerator) else evaluate_masked(self.generator, batches)

    @torch.no_grad()
    def start_from_text(self, passages: Tensor) -> None:
        if isinstance(self.generator, CountedGenerator):
            self.generator.count(passages)


def sampling_noise(rows: MaskedRows) -> Tensor:
    return uniform(rows.keys, Purpose.SAMPLING, rows.positions.shape[1])
