"""Detection, while the discriminator also learns to match a teacher's hidden states for the original text."""

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.encoder import EncoderConfig
from chinese_electra.model.kernels import Linear
from chinese_electra.model.networks import FORWARD, TRAINING, encoder_macs
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.rtd import ReplacedTokenDetection


class DistilledDetection(ReplacedTokenDetection):
    can_continue = False
    needs_teacher = True

    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(config)
        self.imitation = Linear(config.model.hidden, config.distillation.hidden) if config.distillation.layers else None

    def auxiliary_losses(self, batch: MaskedBatch, hidden: Tensor, size: UpdateSize) -> dict[str, tuple[float, Tensor]]:
        losses = super().auxiliary_losses(batch, hidden, size)
        if self.imitation:
            predicted = self.imitation(hidden).float()
            with torch.no_grad():  # autotuning and dry runs have no teacher
                targets = self.teacher(batch.ids, batch.segments) if self.teacher else torch.ones_like(predicted)
            distance = 1 - functional.cosine_similarity(predicted, targets.float(), dim=2)
            losses["distillation_loss"] = self.config.distillation.weight, distance.sum() / size.tokens
        return losses

    def flops_per_sequence(self, length: int, slots: int) -> int:
        layers, hidden = self.config.distillation.layers, self.config.distillation.hidden
        teacher = FORWARD * encoder_macs(EncoderConfig(layers, hidden, 1, 4 * hidden), length)
        imitation = TRAINING * length * self.imitation.weight.numel() if self.imitation else 0
        return super().flops_per_sequence(length, slots) + teacher + imitation
