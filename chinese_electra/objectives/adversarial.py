"""A generator that is trained to fool the discriminator, by REINFORCE with a learned baseline (Clark et al. 2020)."""

import torch
from torch import nn
from torch.nn import functional

from chinese_electra.model.networks import FORWARD, TRAINING, MaskedLanguageModel
from chinese_electra.model.vocabulary_loss import vocabulary_loss
from chinese_electra.objectives.base import Metrics, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.generation import sampling_noise
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.mlm import predict_from_features
from chinese_electra.objectives.rtd import ReplacedTokenDetection


class AdversarialDetection(ReplacedTokenDetection):
    generator: MaskedLanguageModel

    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(config)
        self.baseline = nn.Linear(config.embeddings.width, 1)

    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        generator = self.generator
        features = generator(batch.masked_ids, batch.segments, batch.positions)  # [batch, slots, width]
        with torch.no_grad():
            noise, temperature = sampling_noise(batch).flatten(), self.config.detection.temperature
            mlm_loss, samples, _ = predict_from_features(generator, features, batch, noise, temperature)
        metrics, losses = self.discriminate(batch, batch.with_samples(samples), size)

        # A sample's reward is the discriminator's loss on it. The baseline predicts exp(-reward), which is the
        # probability that the discriminator gives to the right label.
        reward = losses.detach().gather(1, batch.positions)
        baseline_logits = self.baseline(features.detach()).squeeze(-1).float()
        baseline_loss = functional.binary_cross_entropy_with_logits(
            baseline_logits, (-reward).exp(), batch.weights, reduction="sum"
        )
        advantage = (reward + functional.logsigmoid(baseline_logits.detach())) * batch.weights
        operands = features.flatten(0, 1), generator.word_embeddings, generator.bias
        policy = vocabulary_loss(*operands, samples, advantage.flatten(), kernels=generator.encoder.kernels)
        return metrics | {
            "loss": metrics["loss"] + (policy.loss + baseline_loss) / size.chosen,
            "mlm_loss": mlm_loss / size.chosen,
            "reward": (reward * batch.weights).sum() / size.chosen,
        }

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """The logits are computed twice, to sample and to learn. The baseline's input gets no gradient."""
        sampling = FORWARD * self.generator.word_embeddings.numel()
        baseline = (TRAINING - FORWARD) * self.baseline.weight.numel()
        return super().flops_per_sequence(length, slots) + slots * (sampling + baseline)
