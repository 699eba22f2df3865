"""Detection, while the discriminator also learns to give the states that a larger model has for the original text."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.encoder import EncoderConfig
from chinese_electra.model.kernels import Linear
from chinese_electra.model.networks import FORWARD, TRAINING, Discriminator, encoder_macs
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.generation import DetectionConfig, Generator
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.rtd import ReplacedTokenDetection


@dataclass(frozen=True)
class DistillationConfig:
    teacher: str = "google-bert/bert-base-chinese"
    layers: int = 6
    """The teacher is run this far, and that layer's states are the targets. With 0, only its word table is used."""
    hidden: int = 768
    """The teacher's width."""
    weight: float = 5.0


class DistilledDetection(ReplacedTokenDetection):
    def __init__(
        self,
        discriminator: Discriminator,
        generator: Generator,
        detection: DetectionConfig,
        distillation: DistillationConfig,
    ) -> None:
        super().__init__(discriminator, generator, detection)
        self.distillation = distillation
        self.imitation = (
            Linear(discriminator.encoder.config.hidden, distillation.hidden) if distillation.layers else None
        )
        self.teacher: Any = None
        """Takes ids and segments, and gives states. It is no module, so that no checkpoint holds it."""

    def further_losses(self, rows: MaskedBatch, hidden: Tensor, size: UpdateSize) -> dict[str, tuple[float, Tensor]]:
        losses = super().further_losses(rows, hidden, size)
        if self.imitation:
            guess = self.imitation(hidden).float()
            with torch.no_grad():  # trials of memory and speed come before any teacher is loaded
                wanted = self.teacher(rows.ids, rows.segments) if self.teacher else torch.ones_like(guess)
            distance = 1 - functional.cosine_similarity(guess, wanted.float(), dim=2)
            losses["distillation_loss"] = self.distillation.weight, distance.sum() / size.tokens
        return losses

    def flops_per_sequence(self, length: int, slots: int) -> int:
        width = self.distillation.hidden
        teacher = FORWARD * encoder_macs(EncoderConfig(self.distillation.layers, width, 1, 4 * width), length)
        imitation = TRAINING * length * self.imitation.weight.numel() if self.imitation else 0
        return super().flops_per_sequence(length, slots) + teacher + imitation
