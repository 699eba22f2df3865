"""Two-stage training: the generator alone, then the discriminator against the frozen generator."""

import torch
from torch import Tensor

from chinese_electra.model.networks import FORWARD, TRAINING, MaskedLanguageModel, network_macs
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.mlm import predict_masked
from chinese_electra.objectives.rtd import ReplacedTokenDetection


class TwoStageDetection(ReplacedTokenDetection):
    generator: MaskedLanguageModel
    leaves_weights_unused = True

    def forward(self, rows: MaskedBatch, size: UpdateSize) -> dict[str, Tensor]:
        if self.stage == "generator":
            loss = predict_masked(self.generator, rows).loss / size.chosen
            return {"loss": loss, "mlm_loss": loss}
        with torch.no_grad():
            generator_loss, corrupted = self.corrupt(rows)
        return self.discriminate(rows, corrupted, size)[0] | {"mlm_loss": generator_loss / size.chosen}

    @torch.no_grad()
    def hand_over(self) -> None:
        """The discriminator starts from the generator's encoder if it has its shape, and else from its tables."""
        source, target = self.generator.encoder, self.discriminator.encoder
        if source.config == target.config:
            target.load_state_dict(source.state_dict())
        else:
            target.embeddings.load_state_dict(source.embeddings.state_dict())

    def flops_per_sequence(self, length: int, slots: int) -> int:
        generator = network_macs(self.generator, length, slots)
        if self.stage == "generator":
            return TRAINING * generator
        return super().flops_per_sequence(length, slots) - (TRAINING - FORWARD) * generator
