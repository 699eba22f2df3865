"""What the training loop asks of an objective, and the [CLS] summary loss that several objectives add."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

from chinese_electra.model.encoder import Encoder
from chinese_electra.model.kernels import Kernels
from chinese_electra.model.networks import TRAINING, Network, SummaryHead, network_macs
from chinese_electra.objectives.masking import MaskedBatch, MaskingConfig, SequenceBatch, mask_sequences
from chinese_electra.text.vocabulary import SpecialIds

# --- What the training loop asks of an objective.

Stage = Literal["all", "generator", "discriminator"]
"""Which networks learn."""


class UpdateSize(NamedTuple):
    """Counts over a whole update. Dividing by them makes the losses of micro-batches and processes simply add up."""

    tokens: int
    chosen: Tensor


class Objective(nn.Module, ABC):
    stage: Stage = "all"
    leaves_weights_unused = False
    """Whether a step may give some weights no gradient, which several processes must know beforehand."""

    @abstractmethod
    def forward(self, rows: MaskedBatch, size: UpdateSize) -> dict[str, Tensor]:
        """Return these rows' share of `loss`, which is trained on, and of any other figure to log."""

    @abstractmethod
    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        """Return the held-out metrics."""

    @abstractmethod
    def networks(self) -> dict[str, Any]:
        """Return the networks to export, by the names of their folders, the one to fine-tune first."""

    def all_networks(self) -> list[Network]:
        """Those too that only serve the training. The encoder to fine-tune comes first."""
        found = [*self.networks().values(), *self.children()]
        return [network for network in dict.fromkeys(found) if isinstance(network, Network)]

    def encoders(self) -> list[Encoder]:
        return list(dict.fromkeys(network.encoder for network in self.all_networks()))

    def use_kernels(self, kernels: Kernels) -> None:
        for encoder in self.encoders():
            encoder.training_kernels = kernels

    def mask(self, rows: SequenceBatch, masking: MaskingConfig, special: SpecialIds) -> MaskedBatch:
        return mask_sequences(rows, masking, special)

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """In the present `stage`."""
        return TRAINING * sum(network_macs(network, length, slots) for network in self.all_networks())

    def init_from_text(self, passages: Tensor) -> None:
        """Set any starting weights of the objective's own from a sample of the corpus, [passages, length]."""

    def hand_over(self) -> None:
        """Called before the first update of the `discriminator` stage."""


# --- A loss under which [CLS] names the row's chosen tokens, in no order. It then holds the topic, for a classifier.


def summary_loss(summariser: SummaryHead, hidden: Tensor, rows: MaskedBatch) -> Tensor:
    """Summed over the chosen tokens. One softmax serves a whole row, so it costs next to nothing."""
    chances = summariser.logits(summariser.head(hidden[:, 0])).float().log_softmax(1)
    return -(chances.gather(1, rows.targets) * rows.weights).sum()


def add_summary(
    figures: dict[str, Tensor],
    summariser: SummaryHead | None,
    weight: float,
    hidden: Tensor,
    rows: MaskedBatch,
    size: UpdateSize,
) -> dict[str, Tensor]:
    if summariser is None:
        return figures
    summary = summary_loss(summariser, hidden, rows) / size.chosen
    return figures | {"loss": figures["loss"] + weight * summary, "summary_loss": summary}
