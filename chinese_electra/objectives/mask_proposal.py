"""MLM with a mask-proposal network (after Chen et al. 2020): a small network learns where the loss is large.

Words are sampled by its scores, and importance weights move the loss back towards that of uniform masking. This is our
reading of the paper's idea, on whole words.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.encoder import Encoder
from chinese_electra.model.networks import FORWARD, Discriminator, network_macs
from chinese_electra.objectives.base import Metrics, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch, MaskingConfig, SequenceBatch, mask_sequences
from chinese_electra.objectives.mlm import MaskedLanguageModelling, add_summary_loss, predict_from_states
from chinese_electra.text.vocabulary import SpecialIds

# This share of the proposal is uniform, so that every position keeps being explored.
_UNIFORM_SHARE = 1 / 3
_IMPORTANCE_LIMITS = (0.8, 1.2)
_PROPOSAL_LOSS_WEIGHT = 0.01
_SEQUENCES_AT_ONCE = 64


class MaskProposal(MaskedLanguageModelling):
    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(replace(config, detection=config.detection.for_rival()))
        # It has no dropout, so that it gives the same scores when it samples the masks and when it learns.
        self.proposer = Discriminator(Encoder(self.model.encoder.embeddings, config.generator, 0.0))

    def preference(self, ids: Tensor, segments: Tensor) -> Tensor:
        """[batch, length]: each position's probability of being masked, as a multiple of the uniform one."""
        proposed = functional.softmax(self.proposer(ids, segments).float(), 1) * ids.shape[1]
        return _UNIFORM_SHARE + (1 - _UNIFORM_SHARE) * proposed

    @torch.no_grad()
    def mask(self, batch: SequenceBatch, masking: MaskingConfig, special: SpecialIds) -> MaskedBatch:
        if not self.training:  # held-out masks must be the same for every model
            return mask_sequences(batch, masking, special)
        parts = zip(batch.ids.split(_SEQUENCES_AT_ONCE), batch.segments.split(_SEQUENCES_AT_ONCE), strict=True)
        return mask_sequences(batch, masking, special, torch.cat([self.preference(*part) for part in parts]))

    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        weights = batch.weights
        preference = self.preference(batch.ids, batch.segments).gather(1, batch.positions)
        importance = preference.detach().reciprocal().clamp(*_IMPORTANCE_LIMITS)
        hidden = self.model.encoder(batch.masked_ids, batch.segments)
        result = predict_from_states(self.model, hidden, batch._replace(weights=weights * importance))
        losses = result.losses.view_as(weights)
        mean_loss = (losses * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1)
        proposal_loss = -(preference.log() * (losses - mean_loss) * weights).sum() / size.chosen
        metrics = {
            "loss": result.loss / size.chosen + _PROPOSAL_LOSS_WEIGHT * proposal_loss,
            "mlm_loss": (losses * weights).sum() / size.chosen,
        }
        return add_summary_loss(metrics, self.summariser, self.config.detection.summary_weight, hidden, batch, size)

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """The proposer runs twice: to sample the masks, and to learn."""
        return super().flops_per_sequence(length, slots) + FORWARD * network_macs(self.proposer, length, slots)
