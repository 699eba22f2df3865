"""MLM with a mask-proposal network (after Chen et al. 2020): a small network learns where the loss is large.

Words are drawn by its scores, and each one's loss is weighted back towards what uniform masking would give. This is our
reading of the paper's idea, on whole words.
"""

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.networks import FORWARD, Discriminator, MaskedLanguageModel, network_macs
from chinese_electra.objectives.base import UpdateSize, add_summary
from chinese_electra.objectives.masking import MaskedBatch, MaskingConfig, SequenceBatch, mask_sequences
from chinese_electra.objectives.mlm import MaskedLanguageModelling, predict_from_states
from chinese_electra.text.vocabulary import SpecialIds

_UNIFORM_SHARE = 1 / 3
"""Of the proposal, so that every position keeps being tried."""
_WEIGHT_LIMITS = (0.8, 1.2)
_PROPOSAL_WEIGHT = 0.01
_ROWS_AT_ONCE = 64


class MaskProposal(MaskedLanguageModelling):
    def __init__(self, model: MaskedLanguageModel, proposer: Discriminator, summary_weight: float = 0.0) -> None:
        super().__init__(model, summary_weight)
        self.proposer = proposer

    def preference(self, ids: Tensor, segments: Tensor) -> Tensor:
        """[rows, length]: how many times likelier than under uniform masking each position is to be drawn."""
        proposed = functional.softmax(self.proposer(ids, segments).float(), 1) * ids.shape[1]
        return _UNIFORM_SHARE + (1 - _UNIFORM_SHARE) * proposed

    @torch.no_grad()
    def mask(self, rows: SequenceBatch, masking: MaskingConfig, special: SpecialIds) -> MaskedBatch:
        if not self.training:  # held-out masks must be every model's
            return mask_sequences(rows, masking, special)
        parts = zip(rows.ids.split(_ROWS_AT_ONCE), rows.segments.split(_ROWS_AT_ONCE), strict=True)
        return mask_sequences(rows, masking, special, torch.cat([self.preference(*part) for part in parts]))

    def forward(self, rows: MaskedBatch, size: UpdateSize) -> dict[str, Tensor]:
        preference = self.preference(rows.ids, rows.segments).gather(1, rows.positions)
        importance = preference.detach().reciprocal().clamp(*_WEIGHT_LIMITS)
        hidden = self.model.encoder(rows.masked_ids, rows.segments)
        result = predict_from_states(self.model, hidden, rows._replace(weights=rows.weights * importance))
        losses = result.losses.view_as(rows.weights)
        usual = (losses * rows.weights).sum(1, keepdim=True) / rows.weights.sum(1, keepdim=True).clamp(min=1)
        proposal_loss = -(preference.log() * (losses - usual) * rows.weights).sum() / size.chosen
        figures = {
            "loss": result.loss / size.chosen + _PROPOSAL_WEIGHT * proposal_loss,
            "mlm_loss": (losses * rows.weights).sum() / size.chosen,
        }
        return add_summary(figures, self.summariser, self.summary_weight, hidden, rows, size)

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """The proposer runs twice: to draw the masks, and to learn."""
        return super().flops_per_sequence(length, slots) + FORWARD * network_macs(self.proposer, length, slots)
