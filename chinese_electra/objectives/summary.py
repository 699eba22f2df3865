"""A loss under which [CLS] names the row's chosen tokens, in no order. It then holds the topic, for a classifier."""

from torch import Tensor

from chinese_electra.model.flops import TRAINING, head_products, network_products
from chinese_electra.model.networks import MaskedLanguageModel, at_positions
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import MaskedRows
from chinese_electra.objectives.mlm import MaskedLanguageModelling, name_originals


def summary_loss(summariser: MaskedLanguageModel, hidden: Tensor, rows: MaskedRows) -> Tensor:
    """Summed over the chosen tokens. One softmax serves a whole row, so it costs next to nothing."""
    chances = summariser.logits(summariser.head(hidden[:, 0])).float().log_softmax(1)
    return -(chances.gather(1, rows.targets) * rows.weights).sum()


class MaskedModellingWithSummary(MaskedLanguageModelling):
    """So that BERT, as ELECTRA's baseline, lacks nothing of `fast` that it could use."""

    def __init__(self, model: MaskedLanguageModel, weight: float) -> None:
        super().__init__(model)
        self.summariser, self.weight = MaskedLanguageModel(model.encoder), weight

    def forward(self, rows: MaskedRows, size: UpdateSize) -> dict[str, Tensor]:
        model = self.model
        hidden = model.encoder(rows.masked_ids, rows.segments)
        mlm_loss = name_originals(model, model.head(at_positions(hidden, rows.positions)), rows).loss / size.chosen
        summary = summary_loss(self.summariser, hidden, rows) / size.chosen
        return {"loss": mlm_loss + self.weight * summary, "mlm_loss": mlm_loss, "summary_loss": summary}

    def flops_per_row(self, length: int, slots: int) -> int:
        return TRAINING * (network_products(self.model, length, slots) + head_products(self.summariser, length, 1))
