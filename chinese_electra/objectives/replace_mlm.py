"""Replace MLM (Clark et al. 2020): name the originals of the chosen positions, which hold samples and not [MASK]."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from chinese_electra.model.networks import MaskedLanguageModel, SummaryHead
from chinese_electra.objectives.base import UpdateSize, add_summary
from chinese_electra.objectives.generation import DetectionConfig, Generator, Replacing
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.mlm import evaluate_masked, predict_from_states


class ReplaceMlm(Replacing):
    def __init__(self, model: MaskedLanguageModel, generator: Generator, detection: DetectionConfig) -> None:
        super().__init__()
        self.model, self.generator, self.detection = model, generator, detection
        self.summariser = SummaryHead(model.encoder) if detection.rival_summary_weight else None

    def forward(self, rows: MaskedBatch, size: UpdateSize) -> dict[str, Tensor]:
        generator_loss, corrupted = self.corrupt(rows)
        hidden = self.model.encoder(corrupted, rows.segments)
        loss = self.restoring_loss(rows._replace(masked_ids=corrupted), size, hidden)
        figures = {"loss": loss + generator_loss / size.chosen, "mlm_loss": loss}
        return add_summary(figures, self.summariser, self.detection.rival_summary_weight, hidden, rows, size)

    def restoring_loss(self, rows: MaskedBatch, size: UpdateSize, hidden: Tensor) -> Tensor:
        return predict_from_states(self.model, hidden, rows).loss / size.chosen

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        generator = {f"generator_{name}": value for name, value in self.evaluate_generator(batches).items()}
        corrupted = [rows._replace(masked_ids=self.corrupt(rows)[1]) for rows in batches]
        return generator | self.evaluate_restoring(corrupted)

    def evaluate_restoring(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        return evaluate_masked(self.model, batches)

    def networks(self) -> dict[str, Any]:
        return {"model": self.model}
