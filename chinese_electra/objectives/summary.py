"""A loss under which [CLS] names the row's chosen tokens, in no order. It then holds the topic, for a classifier."""

from torch import Tensor

from chinese_electra.model.flops import TRAINING, head_products, network_products
from chinese_electra.model.networks import MaskedLanguageModel
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import MaskedRows
from chinese_electra.objectives.mlm import MaskedLanguageModelling, predict_from_states


def summary_loss(summariser: MaskedLanguageModel, hidden: Tensor, rows: MaskedRows) -> Tensor:
    """Summed over the chosen tokens. One softmax serves a whole row, so it costs next to nothing."""
    chances = summariser.logits(summariser.head(hidden[:, 0])).float().log_softmax(1)
    return -(chances.gather(1, rows.targets) * rows.weights).sum()


def add_summary(
    figures: dict[str, Tensor],
    summariser: MaskedLanguageModel | None,
    weight: float,
    hidden: Tensor,
    rows: MaskedRows,
    size: UpdateSize,
) -> dict[str, Tensor]:
    if summariser is None:
        return figures
    summary = summary_loss(summariser, hidden, rows) / size.chosen
    return figures | {"loss": figures["loss"] + weight * summary, "summary_loss": summary}


def summary_flops(summariser: MaskedLanguageModel | None, length: int) -> int:
    """Of training on one row."""
    return TRAINING * head_products(summariser, length, 1) if summariser else 0


class MaskedModellingWithSummary(MaskedLanguageModelling):
    """So that BERT, as ELECTRA's baseline, lacks nothing of `fast` that it could use."""

    def __init__(self, model: MaskedLanguageModel, weight: float) -> None:
        super().__init__(model)
        self.summariser, self.weight = MaskedLanguageModel(model.encoder) if weight else None, weight

    def forward(self, rows: MaskedRows, size: UpdateSize) -> dict[str, Tensor]:
        hidden = self.model.encoder(rows.masked_ids, rows.segments)
        loss = predict_from_states(self.model, hidden, rows).loss / size.chosen
        return add_summary({"loss": loss, "mlm_loss": loss}, self.summariser, self.weight, hidden, rows, size)

    def flops_per_row(self, length: int, slots: int) -> int:
        return TRAINING * network_products(self.model, length, slots) + summary_flops(self.summariser, length)
