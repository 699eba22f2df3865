"""Replace MLM (Clark et al. 2020): MLM in which the chosen positions hold a generator's samples, not [MASK]."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from chinese_electra.model.networks import MaskedLanguageModel, SummaryHead
from chinese_electra.objectives.base import Metrics, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.generation import GeneratorObjective, build_encoder_and_generator
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.mlm import add_summary_loss, evaluate_masked, predict_from_states


class ReplaceMlm(GeneratorObjective):
    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(config)
        encoder, generator = build_encoder_and_generator(config)
        self.model, self.generator = MaskedLanguageModel(encoder), generator
        self.summariser = SummaryHead(encoder) if config.detection.rival_summary_weight else None

    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        generator_loss, corrupted = self.corrupt(batch)
        hidden = self.model.encoder(corrupted, batch.segments)
        loss = self.reconstruction_loss(batch._replace(masked_ids=corrupted), size, hidden)
        metrics = {"loss": loss + generator_loss / size.chosen, "mlm_loss": loss}
        summary_weight = self.config.detection.rival_summary_weight
        return add_summary_loss(metrics, self.summariser, summary_weight, hidden, batch, size)

    def reconstruction_loss(self, batch: MaskedBatch, size: UpdateSize, hidden: Tensor) -> Tensor:
        return predict_from_states(self.model, hidden, batch).loss / size.chosen

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        generator = {f"generator_{name}": value for name, value in self.evaluate_generator(batches).items()}
        corrupted = [batch._replace(masked_ids=self.corrupt(batch)[1]) for batch in batches]
        return generator | self.evaluate_reconstruction(corrupted)

    def evaluate_reconstruction(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        return evaluate_masked(self.model, batches)

    def networks(self) -> dict[str, Any]:
        return {"model": self.model}
