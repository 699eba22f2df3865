"""Masked language modelling: BERT's objective and that of ELECTRA's generator, with the optional [CLS] summary loss."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional

from chinese_electra.model.encoder import Embeddings, Encoder
from chinese_electra.model.networks import MaskedLanguageModel, SummaryHead, at_positions
from chinese_electra.model.vocabulary_loss import VocabularyResult, vocabulary_loss
from chinese_electra.objectives.auxiliary import AuxiliaryHeads, WeightedLosses
from chinese_electra.objectives.base import Metrics, Objective, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch


class MaskedLanguageModelling(Objective):
    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(config)
        self.model = MaskedLanguageModel(Encoder(Embeddings(config.embeddings), config.model, config.dropout))
        self.summariser = SummaryHead(self.model.encoder) if config.detection.summary_weight else None
        self.auxiliary = AuxiliaryHeads(config)

    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        return self.mlm_losses(batch, self.model.encoder(batch.masked_ids, batch.segments), size)

    def mlm_losses(self, batch: MaskedBatch, hidden: Tensor, size: UpdateSize) -> Metrics:
        loss = predict_from_states(self.model, hidden, batch).loss / size.chosen
        metrics = {"loss": loss, "mlm_loss": loss}
        auxiliary = self.auxiliary(hidden, batch.masked_ids, batch, size, self.model.encoder.kernels.compile_heads)
        metrics = _with_losses(metrics, auxiliary)
        return add_summary_loss(metrics, self.summariser, self.config.detection.summary_weight, hidden, batch, size)

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        return evaluate_masked(self.model, batches)

    def networks(self) -> dict[str, Any]:
        return {"model": self.model}

    def flops_per_sequence(self, length: int, slots: int) -> int:
        return super().flops_per_sequence(length, slots) + self.auxiliary.flops_per_sequence(length)


def predict_masked(
    model: MaskedLanguageModel, batch: MaskedBatch, noise: Tensor | None = None, temperature: float = 1.0
) -> VocabularyResult:
    """The summed loss at the chosen positions and, given `noise`, a sample for each."""
    features = model(batch.masked_ids, batch.segments, batch.positions)
    return predict_from_features(model, features, batch, noise, temperature)


def predict_from_states(model: MaskedLanguageModel, hidden: Tensor, batch: MaskedBatch) -> VocabularyResult:
    """The same from the encoder's hidden states, [batch, length, hidden], which another loss may need too."""
    return predict_from_features(model, model.head(at_positions(hidden, batch.positions)), batch)


def predict_from_features(
    model: MaskedLanguageModel,
    features: Tensor,
    batch: MaskedBatch,
    noise: Tensor | None = None,
    temperature: float = 1.0,
) -> VocabularyResult:
    """The same from the head's output, [batch, slots, embedding width]."""
    operands = features.flatten(0, 1), model.word_embeddings, model.bias
    targets, weights = batch.targets.flatten(), batch.weights.flatten()
    return vocabulary_loss(*operands, targets, weights, noise, temperature, model.encoder.kernels)


def summary_loss(summariser: SummaryHead, hidden: Tensor, batch: MaskedBatch) -> Tensor:
    """[CLS] predicts the bag of chosen tokens, and so learns the topic, which a classifier needs.

    The loss is summed over those tokens. One softmax serves a whole sequence, so it costs almost nothing.
    """
    log_probs = summariser.logits(summariser.head(hidden[:, 0])).float().log_softmax(1)
    return -(log_probs.gather(1, batch.targets) * batch.weights).sum()


def add_summary_loss(
    metrics: Metrics,
    summariser: SummaryHead | None,
    weight: float,
    hidden: Tensor,
    batch: MaskedBatch,
    size: UpdateSize,
) -> Metrics:
    if summariser is None:
        return metrics
    loss = summary_loss(summariser, hidden, batch) / size.chosen
    return _with_losses(metrics, {"summary_loss": (weight, loss)})


def _with_losses(metrics: Metrics, losses: WeightedLosses) -> Metrics:
    total = sum((weight * loss for weight, loss in losses.values()), metrics["loss"])
    return metrics | {name: loss for name, (_, loss) in losses.items()} | {"loss": total}


def evaluate_masked(model: MaskedLanguageModel, batches: Sequence[MaskedBatch]) -> dict[str, float]:
    def chosen_logits(batch: MaskedBatch) -> Tensor:
        return model.logits(model(batch.masked_ids, batch.segments, batch.positions)[batch.weights > 0])

    return masked_metrics(chosen_logits, batches)


def masked_metrics(chosen_logits: Callable[[MaskedBatch], Tensor], batches: Sequence[MaskedBatch]) -> dict[str, float]:
    loss = correct = count = 0.0
    for batch in batches:
        logits, targets = chosen_logits(batch).float(), batch.targets[batch.weights > 0]
        loss += functional.cross_entropy(logits, targets, reduction="sum").item()
        correct += (logits.argmax(1) == targets).sum().item()
        count += len(targets)
    return {"mlm_loss": loss / max(count, 1), "mlm_accuracy": 100 * correct / max(count, 1)}
