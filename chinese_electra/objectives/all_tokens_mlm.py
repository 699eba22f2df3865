"""All-Tokens MLM (Clark et al. 2020): name the original at every position, with a gate for copying the input."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from chinese_electra.model.networks import TRAINING, MaskedLanguageModel, head_macs
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.generation import DetectionConfig, Generator
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.replace_mlm import ReplaceMlm


class AllTokensMlm(ReplaceMlm):
    def __init__(self, model: MaskedLanguageModel, generator: Generator, detection: DetectionConfig) -> None:
        super().__init__(model, generator, detection)
        self.gate = nn.Linear(model.encoder.config.hidden, 1)

    def log_probs(self, ids: Tensor, hidden: Tensor, targets: Tensor) -> Tensor:
        """[rows, length]: the gate's share goes to the input token, and the rest is spread by the softmax."""
        copying = self.gate(hidden).squeeze(-1).float()
        logits = self.model.logits(self.model.head(hidden)).float().flatten(0, 1)
        named = -functional.cross_entropy(logits, targets.flatten(), reduction="none").view_as(ids)
        named = named + functional.logsigmoid(-copying)
        return torch.where(ids == targets, torch.logaddexp(functional.logsigmoid(copying), named), named)

    def restoring_loss(self, rows: MaskedBatch, size: UpdateSize, hidden: Tensor) -> Tensor:
        """Over the number of chosen positions, which hold most of the loss: so it weighs as much as the generator's."""
        return -self.log_probs(rows.masked_ids, hidden, rows.ids).sum() / size.chosen

    def evaluate_restoring(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        encode = self.model.encoder
        chances = [
            self.log_probs(rows.masked_ids, encode(rows.masked_ids, rows.segments), rows.ids) for rows in batches
        ]
        chosen = [each.gather(1, rows.positions)[rows.weights > 0] for each, rows in zip(chances, batches, strict=True)]
        inputs, targets = torch.cat([rows.masked_ids for rows in batches]), torch.cat([rows.ids for rows in batches])
        return {
            "all_tokens_loss": -torch.cat(chances).mean().item(),
            "copying_guess_loss": _copying_guess_loss(inputs.flatten(), targets.flatten()),
            "mlm_loss": -torch.cat(chosen).mean().item(),
        }

    def flops_per_sequence(self, length: int, slots: int) -> int:
        further = head_macs(self.model, length, length - slots) + length * self.gate.weight.numel()
        return super().flops_per_sequence(length, slots) + TRAINING * further


def _copying_guess_loss(inputs: Tensor, targets: Tensor) -> float:
    """Of a guess without context: a gate that is the same everywhere, and frequencies for the rest.

    Frequencies alone are no fair rival, since they are scored as if told which positions were replaced.
    """
    kept = (inputs == targets).float()
    frequencies = targets.bincount()[targets] / len(targets)
    return -(kept.mean() * kept + (1 - kept.mean()) * frequencies).log().mean().item()
