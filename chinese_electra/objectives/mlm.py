"""Masked language modelling: BERT's objective, and that of ELECTRA's generator."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional

from chinese_electra.model.networks import MaskedLanguageModel, SummaryHead, at_positions
from chinese_electra.model.vocabulary_loss import VocabularyResult, vocabulary_loss
from chinese_electra.objectives.base import Objective, UpdateSize, add_summary
from chinese_electra.objectives.masking import MaskedBatch


def name_originals(
    model: MaskedLanguageModel,
    features: Tensor,
    rows: MaskedBatch,
    noise: Tensor | None = None,
    temperature: float = 1.0,
) -> VocabularyResult:
    """`features` is [rows, slots, table width]."""
    targets, weights = rows.targets.flatten(), rows.weights.flatten()
    return vocabulary_loss(
        features.flatten(0, 1), model.table, model.bias, targets, weights, noise, temperature, model.encoder.kernels
    )


def predict_masked(
    model: MaskedLanguageModel, rows: MaskedBatch, noise: Tensor | None = None, temperature: float = 1.0
) -> VocabularyResult:
    return name_originals(model, model(rows.masked_ids, rows.segments, rows.positions), rows, noise, temperature)


def predict_from_states(model: MaskedLanguageModel, hidden: Tensor, rows: MaskedBatch) -> VocabularyResult:
    """For a caller that needs the encoder's states, [rows, length, hidden], for another loss too."""
    return name_originals(model, model.head(at_positions(hidden, rows.positions)), rows)


def evaluate_masked(model: MaskedLanguageModel, batches: Sequence[MaskedBatch]) -> dict[str, float]:
    return masked_metrics(
        lambda rows: model.logits(model(rows.masked_ids, rows.segments, rows.positions)[rows.weights > 0]), batches
    )


def masked_metrics(chosen_logits: Callable[[MaskedBatch], Tensor], batches: Sequence[MaskedBatch]) -> dict[str, float]:
    loss = correct = count = 0.0
    for rows in batches:
        logits, targets = chosen_logits(rows).float(), rows.targets[rows.weights > 0]
        loss += functional.cross_entropy(logits, targets, reduction="sum").item()
        correct += (logits.argmax(1) == targets).sum().item()
        count += len(targets)
    return {"mlm_loss": loss / max(count, 1), "mlm_accuracy": 100 * correct / max(count, 1)}


class MaskedLanguageModelling(Objective):
    def __init__(self, model: MaskedLanguageModel, summary_weight: float = 0.0) -> None:
        super().__init__()
        self.model, self.summary_weight = model, summary_weight
        self.summariser = SummaryHead(model.encoder) if summary_weight else None

    def forward(self, rows: MaskedBatch, size: UpdateSize) -> dict[str, Tensor]:
        hidden = self.model.encoder(rows.masked_ids, rows.segments)
        loss = predict_from_states(self.model, hidden, rows).loss / size.chosen
        return add_summary({"loss": loss, "mlm_loss": loss}, self.summariser, self.summary_weight, hidden, rows, size)

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        return evaluate_masked(self.model, batches)

    def networks(self) -> dict[str, Any]:
        return {"model": self.model}
