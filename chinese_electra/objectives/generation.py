"""Generators, and the base class of the objectives that replace tokens with a generator's samples."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from chinese_electra.model.encoder import Embeddings, Encoder, ResidualEmbeddings
from chinese_electra.model.networks import MaskedLanguageModel
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch, NoiseStream, uniform
from chinese_electra.objectives.mlm import evaluate_masked, predict_masked

_SAMPLES_PER_NEIGHBOUR = 128


class CountedGenerator(nn.Module):
    """A generator that is not trained: it samples uniformly, or from unigram or bigram counts.

    The counts are parameters without gradients, so that a checkpoint holds them. `ends` is the cumulative unigram
    distribution, and `beside[side, token]` holds tokens that were seen after (0) or before (1) `token`.
    """

    def __init__(self, kind: str, vocabulary_size: int) -> None:
        super().__init__()
        self.kind = kind
        self.ends = nn.Parameter(torch.arange(1, vocabulary_size + 1, dtype=torch.float64) / vocabulary_size, False)
        samples = _SAMPLES_PER_NEIGHBOUR if kind == "bigram" else 0
        self.beside = nn.Parameter(torch.zeros(2, vocabulary_size, samples, dtype=torch.int32), False)

    def count(self, passages: Tensor) -> None:
        size = len(self.ends)
        if self.kind != "uniform":
            self.ends.copy_(passages.flatten().bincount(minlength=size).double().cumsum(0) / passages.numel())
        if self.kind == "bigram":
            left, right = passages[:, :-1].flatten(), passages[:, 1:].flatten()
            for side, (neighbours, tokens) in enumerate(((left, right), (right, left))):
                counts = neighbours.bincount(minlength=size)[:, None]
                indices = counts.cumsum(0) - counts + (torch.rand(size, _SAMPLES_PER_NEIGHBOUR) * counts).long()
                self.beside[side] = tokens[neighbours.argsort()][indices.clamp(max=len(tokens) - 1)]

    def forward(self, batch: MaskedBatch, noise: Tensor) -> Tensor:
        """Sample a token for each slot. `noise` and the result are [batch, slots]."""
        if self.kind != "bigram":
            return torch.searchsorted(self.ends, noise, right=True).clamp(max=len(self.ends) - 1)
        draw = (noise * 2 * _SAMPLES_PER_NEIGHBOUR).long()
        side = draw % 2
        neighbours = batch.ids.gather(1, (batch.positions + 2 * side - 1).clamp(0, batch.ids.shape[1] - 1))
        return self.beside[side, neighbours, draw // 2].long()


Generator = MaskedLanguageModel | CountedGenerator


def build_encoder_and_generator(config: ObjectiveConfig) -> tuple[Encoder, Generator]:
    embeddings, sharing = Embeddings(config.embeddings), config.detection.sharing
    if config.detection.generator != "network":
        generator = CountedGenerator(config.detection.generator, config.embeddings.vocabulary)
        return Encoder(embeddings, config.model, config.dropout), generator
    encoder_embeddings = ResidualEmbeddings(embeddings) if sharing == "disentangled" else embeddings
    encoder = Encoder(encoder_embeddings, config.model, config.dropout)
    if sharing == "everything":
        return encoder, MaskedLanguageModel(encoder)
    generator_embeddings = Embeddings(config.embeddings) if sharing == "none" else embeddings
    return encoder, MaskedLanguageModel(Encoder(generator_embeddings, config.generator, config.dropout))


class GeneratorObjective(Objective):
    """A subclass sets `generator` after its main network, so that shared weights are stored under the latter's name."""

    generator: Generator

    def corrupt(self, batch: MaskedBatch) -> tuple[Tensor, Tensor]:
        """Return the generator's summed loss, and the ids with its samples at the chosen positions."""
        noise = sampling_noise(batch)
        if isinstance(self.generator, CountedGenerator):
            return batch.weights.new_zeros(()), batch.with_samples(self.generator(batch, noise))
        loss, samples, _ = predict_masked(self.generator, batch, noise.flatten(), self.config.detection.temperature)
        return loss, batch.with_samples(samples)

    def evaluate_generator(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        return {} if isinstance(self.generator, CountedGenerator) else evaluate_masked(self.generator, batches)

    @torch.no_grad()
    def init_from_text(self, passages: Tensor) -> None:
        if isinstance(self.generator, CountedGenerator):
            self.generator.count(passages)


def sampling_noise(batch: MaskedBatch) -> Tensor:
    return uniform(batch.keys, NoiseStream.SAMPLING, batch.positions.shape[1])
