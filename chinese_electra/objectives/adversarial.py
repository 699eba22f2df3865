"""A generator that is trained to fool the discriminator, by REINFORCE with a learned baseline (Clark et al. 2020)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from chinese_electra.model.networks import FORWARD, TRAINING, Discriminator, MaskedLanguageModel
from chinese_electra.model.vocabulary_loss import vocabulary_loss
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.generation import DetectionConfig, sampling_noise
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.mlm import name_originals
from chinese_electra.objectives.rtd import ReplacedTokenDetection


class AdversarialDetection(ReplacedTokenDetection):
    generator: MaskedLanguageModel

    def __init__(
        self, discriminator: Discriminator, generator: MaskedLanguageModel, detection: DetectionConfig
    ) -> None:
        super().__init__(discriminator, generator, detection)
        self.baseline = nn.Linear(generator.dense.out_features, 1)

    def forward(self, rows: MaskedBatch, size: UpdateSize) -> dict[str, Tensor]:
        generator = self.generator
        features = generator(rows.masked_ids, rows.segments, rows.positions)  # [rows, slots, width]
        with torch.no_grad():
            noise = sampling_noise(rows).flatten()
            mlm_loss, samples, _ = name_originals(generator, features, rows, noise, self.detection.temperature)
        figures, losses = self.discriminate(rows, rows.written(samples), size)

        # A sample's reward is the discriminator's loss on it. The baseline guesses the chance behind that loss.
        reward = losses.detach().gather(1, rows.positions)
        guess = self.baseline(features.detach()).squeeze(-1).float()
        baseline_loss = functional.binary_cross_entropy_with_logits(
            guess, (-reward).exp(), rows.weights, reduction="sum"
        )
        advantage = (reward + functional.logsigmoid(guess.detach())) * rows.weights
        operands = features.flatten(0, 1), generator.table, generator.bias
        policy = vocabulary_loss(*operands, samples, advantage.flatten(), kernels=generator.encoder.kernels)
        return figures | {
            "loss": figures["loss"] + (policy.loss + baseline_loss) / size.chosen,
            "mlm_loss": mlm_loss / size.chosen,
            "reward": (reward * rows.weights).sum() / size.chosen,
        }

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """The logits are computed twice: to sample, and to learn. The baseline passes no gradient down."""
        further = FORWARD * self.generator.table.numel() + (TRAINING - FORWARD) * self.baseline.weight.numel()
        return super().flops_per_sequence(length, slots) + slots * further
