"""Two-stage training: the generator alone, then the discriminator against the frozen generator."""

from dataclasses import replace

import torch

from chinese_electra.model.networks import FORWARD, TRAINING, MaskedLanguageModel, network_macs
from chinese_electra.objectives.base import Metrics, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.mlm import predict_masked
from chinese_electra.objectives.rtd import ReplacedTokenDetection


class TwoStageDetection(ReplacedTokenDetection):
    generator: MaskedLanguageModel
    leaves_weights_unused = True

    @classmethod
    def stages(cls, config: ObjectiveConfig) -> dict[str, float]:
        return {"generator": 0.0, "discriminator": config.detection.generator_stage_share}

    def __init__(self, config: ObjectiveConfig) -> None:
        # A generator that will be frozen cannot share weights.
        super().__init__(replace(config, detection=replace(config.detection, sharing="none")))

    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        if self.stage == "generator":
            loss = predict_masked(self.generator, batch).loss / size.chosen
            return {"loss": loss, "mlm_loss": loss}
        with torch.no_grad():
            generator_loss, corrupted = self.corrupt(batch)
        return self.discriminate(batch, corrupted, size)[0] | {"mlm_loss": generator_loss / size.chosen}

    def trains(self, weight_name: str) -> bool:
        return weight_name.startswith("generator.") == (self.stage == "generator")

    @torch.no_grad()
    def begin_stage(self) -> None:
        """The discriminator is initialised from the generator: its whole encoder if that fits, else its embeddings."""
        if self.stage != "discriminator":
            return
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
