"""The auxiliary losses that an encoder can take beside detection or masked language modelling alike."""

from torch import Tensor, nn

from chinese_electra.model.networks import TRAINING
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.matching import MatchingHead
from chinese_electra.objectives.words import WordHead

WeightedLosses = dict[str, tuple[float, Tensor]]
"""Each loss's weight and value, by the name that it is logged under."""


class AuxiliaryHeads(nn.Module):
    """They are not exported. A loss whose weight is 0 has no head."""

    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__()
        self._config, hidden = config.detection, config.model.hidden
        self.words = WordHead(hidden, self._config.word_tokens) if self._config.word_weight else None
        self.matching = MatchingHead(hidden, config.embeddings.vocabulary) if self._config.matching_weight else None

    def forward(
        self, hidden: Tensor, inputs: Tensor, batch: MaskedBatch, size: UpdateSize, compiled: bool
    ) -> WeightedLosses:
        """`inputs` are the ids that the encoder was given."""
        losses = {}
        if self.words:
            losses["word_loss"] = self._config.word_weight, self.words(hidden, batch, compiled) / size.tokens
        if self.matching:
            loss = self.matching(hidden, inputs, batch.segments, compiled)
            losses["matching_loss"] = self._config.matching_weight, loss / size.tokens
        return losses

    def flops_per_sequence(self, length: int) -> int:
        return TRAINING * sum(head.macs(length) for head in (self.words, self.matching) if head)
