"""A loss under which [CLS] names the row's chosen tokens, in no order. It then holds the topic, for a classifier."""

from torch import Tensor

from chinese_electra.model.networks import SummaryHead
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import MaskedRows


def summary_loss(summariser: SummaryHead, hidden: Tensor, rows: MaskedRows) -> Tensor:
    """Summed over the chosen tokens. One softmax serves a whole row, so it costs next to nothing."""
    chances = summariser.logits(summariser.head(hidden[:, 0])).float().log_softmax(1)
    return -(chances.gather(1, rows.targets) * rows.weights).sum()


def add_summary(
    figures: dict[str, Tensor],
    summariser: SummaryHead | None,
    weight: float,
    hidden: Tensor,
    rows: MaskedRows,
    size: UpdateSize,
) -> dict[str, Tensor]:
    if summariser is None:
        return figures
    summary = summary_loss(summariser, hidden, rows) / size.chosen
    return figures | {"loss": figures["loss"] + weight * summary, "summary_loss": summary}
