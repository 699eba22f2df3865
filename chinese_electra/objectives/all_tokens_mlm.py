"""All-Tokens MLM (Clark et al. 2020): predict the original at every position, with a gate for copying the input."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from chinese_electra.model.networks import TRAINING, head_macs
from chinese_electra.objectives.base import HealthCheck, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.replace_mlm import ReplaceMlm


class AllTokensMlm(ReplaceMlm):
    # Guessing by frequency would be an unfair baseline: it is scored as if told which positions were replaced.
    health_check = HealthCheck(
        "all_tokens_loss", "copying_guess_loss", "restores tokens no better than copying its input"
    )

    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(config)
        self.gate = nn.Linear(config.model.hidden, 1)

    def log_probs(self, ids: Tensor, hidden: Tensor, targets: Tensor) -> Tensor:
        """[batch, length]. The gate's probability goes to the input token, and the softmax spreads the rest."""
        copy_logits = self.gate(hidden).squeeze(-1).float()
        logits = self.model.logits(self.model.head(hidden)).float().flatten(0, 1)
        generated = -functional.cross_entropy(logits, targets.flatten(), reduction="none").view_as(ids)
        generated = generated + functional.logsigmoid(-copy_logits)
        return torch.where(ids == targets, torch.logaddexp(functional.logsigmoid(copy_logits), generated), generated)

    def reconstruction_loss(self, batch: MaskedBatch, size: UpdateSize, hidden: Tensor) -> Tensor:
        """The chosen positions hold most of the loss. Divided by their number, it weighs as much as the generator's."""
        return -self.log_probs(batch.masked_ids, hidden, batch.ids).sum() / size.chosen

    def evaluate_reconstruction(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        everywhere, chosen = [], []
        for batch in batches:
            hidden = self.model.encoder(batch.masked_ids, batch.segments)
            everywhere.append(self.log_probs(batch.masked_ids, hidden, batch.ids))
            chosen.append(everywhere[-1].gather(1, batch.positions)[batch.weights > 0])
        inputs = torch.cat([batch.masked_ids for batch in batches]).flatten()
        targets = torch.cat([batch.ids for batch in batches]).flatten()
        return {
            "all_tokens_loss": -torch.cat(everywhere).mean().item(),
            "copying_guess_loss": _copying_guess_loss(inputs, targets),
            "mlm_loss": -torch.cat(chosen).mean().item(),
        }

    def flops_per_sequence(self, length: int, slots: int) -> int:
        extra_macs = head_macs(self.model, length, length - slots) + length * self.gate.weight.numel()
        return super().flops_per_sequence(length, slots) + TRAINING * extra_macs


def _copying_guess_loss(inputs: Tensor, targets: Tensor) -> float:
    """The loss without any context: a constant gate, and token frequencies for the rest."""
    kept = (inputs == targets).float()
    frequencies = targets.bincount()[targets] / len(targets)
    return -(kept.mean() * kept + (1 - kept.mean()) * frequencies).log().mean().item()
