"""Distillation: the encoder learns to match a teacher's hidden states, beside detection or masked language modelling.

The targets are always the teacher's hidden states for the original text, whatever the student is shown.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from chinese_electra.model.kernels import Linear
from chinese_electra.model.networks import TRAINING, head_macs
from chinese_electra.model.shrinking import Batches, least_squares, set_linear
from chinese_electra.objectives.auxiliary import AuxiliaryHeads
from chinese_electra.objectives.base import Metrics, Objective, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.mlm import MaskedLanguageModelling
from chinese_electra.objectives.rtd import ReplacedTokenDetection

MATCHING_ONLY = "matching"


class Distilling(Objective):
    """Linear heads map the student's hidden states to the teacher's. They are not exported."""

    can_continue = False
    needs_teacher = True
    has_one_schedule = True
    auxiliary: AuxiliaryHeads

    @classmethod
    def stages(cls, config: ObjectiveConfig) -> dict[str, float]:
        share = config.distillation.matching_only_share
        return {MATCHING_ONLY: 0.0, "all": share} if share else {"all": 0.0}

    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(config)
        distillation = self.distillation = config.distillation
        self.leaves_weights_unused = distillation.matching_only_share > 0
        self.imitation, self.middle_imitation, self.pooled_imitation = (
            Linear(config.model.hidden, distillation.hidden) if is_used else None
            for is_used in (distillation.layers, distillation.middle_weight, distillation.pooled_weight)
        )
        if distillation.loss == "mse":
            # Parameters without gradients, so that a checkpoint holds them.
            shape = len(distillation.target_layers), distillation.hidden
            self.target_mean = nn.Parameter(torch.zeros(shape), requires_grad=False)
            self.target_std = nn.Parameter(torch.ones(shape), requires_grad=False)

    def encode(self, ids: Tensor, batch: MaskedBatch, size: UpdateSize) -> tuple[Tensor, Metrics]:
        """Return the student's last hidden states for `ids`, and the matching losses, weighted and summed in `loss`."""
        middle, last = self._student_states(ids, batch.segments)
        if self.imitation is None:
            return last, {"loss": last.new_zeros((), dtype=torch.float32)}
        targets = self._targets(batch.ids, batch.segments)
        losses, weighted = {}, targets.new_zeros(())
        distances = self._distance(self.imitation(last), targets[:, :, -1])
        if self.pooled_imitation:
            # [CLS] learns the mean over the text instead of its own state. It is weighted by the text's length, so that
            # the losses of micro-batches add up.
            distances = distances[:, 1:]
            pooled = self._distance(self.pooled_imitation(last[:, 0]), targets[:, 1:-1, -1].mean(1))
            losses["pooled_distillation_loss"] = pooled.sum() * ids.shape[1] / size.tokens
            weighted = weighted + self.distillation.pooled_weight * losses["pooled_distillation_loss"]
        if self.middle_imitation:
            middle_distances = self._distance(self.middle_imitation(middle), targets[:, :, 0])
            losses["middle_distillation_loss"] = middle_distances.sum() / size.tokens
            weighted = weighted + self.distillation.middle_weight * losses["middle_distillation_loss"]
        losses["distillation_loss"] = distances.sum() / size.tokens
        return last, losses | {"loss": self.distillation.weight * (losses["distillation_loss"] + weighted)}

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        size = UpdateSize(sum(batch.ids.numel() for batch in batches), torch.ones(()))
        parts = [self.encode(batch.ids, batch, size)[1] for batch in batches]
        matching = {name: sum(part[name].item() for part in parts) for name in parts[0] if name != "loss"}
        return super().evaluate(batches) | matching  # type: ignore[safe-super]

    @torch.no_grad()
    def init_from_teacher(self, batches: Batches) -> None:
        """Measure the targets' means and deviations, and fit the heads to the student as it is."""
        if self.distillation.loss != "mse":
            return
        targets = torch.cat([self._teacher_states(*batch).flatten(0, 1) for batch in batches])
        self.target_mean.copy_(targets.mean(0))
        self.target_std.copy_(targets.std(0).clamp(min=1e-6))
        targets = (targets - self.target_mean) / self.target_std
        states = torch.cat([torch.stack(self._student_states(*batch), 2).flatten(0, 1) for batch in batches])
        for head, index in ((self.imitation, -1), (self.pooled_imitation, -1), (self.middle_imitation, 0)):
            if head:
                set_linear(head, *least_squares(states[:, index], targets[:, index], ridge=1e-3))

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """Without the teacher's, which `RunCost` adds for the first pass over a sequence."""
        positions = length * len(self.distillation.target_layers) + bool(self.pooled_imitation)
        macs = positions * self.config.model.hidden * self.distillation.hidden
        if self.stage == MATCHING_ONLY:
            networks = self.all_networks()
            heads = [network for network in networks if network.encoder is networks[0].encoder]
            macs -= sum(head_macs(network, length, slots) for network in heads)
            macs -= self.auxiliary.flops_per_sequence(length) // TRAINING
        return super().flops_per_sequence(length, slots) + TRAINING * macs

    def _student_states(self, ids: Tensor, segments: Tensor) -> tuple[Tensor, Tensor]:
        """Halfway up, and at the top."""
        states = list(self.encoders()[0].hidden_states(ids, segments))
        return states[(len(states) - 1) // 2], states[-1]

    @torch.no_grad()
    def _teacher_states(self, ids: Tensor, segments: Tensor) -> Tensor:
        if self.teacher is None:  # as in autotuning and dry runs
            shape = *ids.shape, len(self.distillation.target_layers), self.distillation.hidden
            return torch.ones(shape, device=ids.device)
        return self.teacher(ids, segments).float()

    def _targets(self, ids: Tensor, segments: Tensor) -> Tensor:
        states = self._teacher_states(ids, segments)
        return (states - self.target_mean) / self.target_std if self.distillation.loss == "mse" else states

    def _distance(self, predicted: Tensor, targets: Tensor) -> Tensor:
        if self.distillation.loss == "mse":
            return (predicted.float() - targets).square().mean(-1)
        return 1 - functional.cosine_similarity(predicted.float(), targets, dim=-1)


class DistilledDetection(Distilling, ReplacedTokenDetection):
    """The generator learns from the first step, so that it is ready when detection begins."""

    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        generator_loss, corrupted = self.corrupt(batch)
        detecting = self.stage != MATCHING_ONLY
        hidden, metrics = self.encode(corrupted if detecting else batch.ids, batch, size)
        if detecting:
            metrics = _combined(metrics, self.detection_losses(batch, corrupted, hidden, size)[0])
        mlm_loss = generator_loss / size.chosen
        return _combined(metrics, {"loss": mlm_loss, "mlm_loss": mlm_loss})


class DistilledMlm(Distilling, MaskedLanguageModelling):
    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        if self.stage == MATCHING_ONLY:
            return self.encode(batch.ids, batch, size)[1]
        hidden, metrics = self.encode(batch.masked_ids, batch, size)
        return _combined(metrics, self.mlm_losses(batch, hidden, size))


def _combined(first: Metrics, second: Metrics) -> Metrics:
    return first | second | {"loss": first["loss"] + second["loss"]}
