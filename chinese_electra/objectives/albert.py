"""ALBERT (Lan et al. 2020): masked language modelling and sentence-order prediction, with one layer at every depth."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.encoder import Embeddings, Encoder
from chinese_electra.model.networks import TRAINING, Albert
from chinese_electra.objectives.base import Metrics, Objective, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch, MaskingConfig, NoiseStream, SequenceBatch, uniform
from chinese_electra.objectives.mlm import evaluate_masked, predict_from_states
from chinese_electra.text.vocabulary import SpecialIds


class MlmWithSentenceOrder(Objective):
    can_continue = False
    shares_layers = True

    @classmethod
    def stock_family(cls, config: ObjectiveConfig) -> str:
        return "albert"

    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(config)
        self.model = Albert(Encoder(Embeddings(config.embeddings), config.model, config.dropout, share_layers=True))

    def mask(self, batch: SequenceBatch, masking: MaskingConfig, special: SpecialIds) -> MaskedBatch:
        return super().mask(swap_segments(batch), masking, special)

    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        hidden = self.model.encoder(batch.masked_ids, batch.segments)
        mlm_loss = predict_from_states(self.model, hidden, batch).loss / size.chosen
        order_logits = self.model.order_logits(hidden).float()
        losses = functional.cross_entropy(order_logits, is_swapped(batch).long(), reduction="none")
        order_loss = (losses * batch.segments.amax(1)).sum() * batch.ids.shape[1] / size.tokens
        return {"loss": mlm_loss + order_loss, "mlm_loss": mlm_loss, "order_loss": order_loss}

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        correct = []
        for batch in batches:
            predicted = self.model.order_logits(self.model.encoder(batch.masked_ids, batch.segments)).argmax(1)
            correct.append((predicted == is_swapped(batch))[batch.segments.bool().any(1)])
        order_accuracy = 100 * torch.cat(correct).float().mean().nan_to_num().item()
        return evaluate_masked(self.model, batches) | {"order_accuracy": order_accuracy}

    def networks(self) -> dict[str, Any]:
        return {"model": self.model}

    def flops_per_sequence(self, length: int, slots: int) -> int:
        order_head = self.model.pooler.weight.numel() + self.model.order.weight.numel()
        return super().flops_per_sequence(length, slots) + TRAINING * order_head


def is_swapped(batch: SequenceBatch | MaskedBatch) -> Tensor:
    """[batch]: true for half of the pairs. The label follows from the keys, so the batch need not carry it."""
    return (uniform(batch.keys, NoiseStream.SWAPPING, 1)[:, 0] < 0.5) & batch.segments.bool().any(1)


def swap_segments(batch: SequenceBatch) -> SequenceBatch:
    """`[CLS] A [SEP] B [SEP]` to `[CLS] B [SEP] A [SEP]`, which is a rotation of all but the first token."""
    length = batch.ids.shape[1]
    positions, b_length = torch.arange(length, device=batch.ids.device), batch.segments.sum(1, keepdim=True)
    swapped = is_swapped(batch)[:, None]
    source = torch.where(swapped & (positions > 0), 1 + (positions - 1 - b_length) % (length - 1), positions)
    segments = torch.where(swapped, (positions > b_length).long(), batch.segments)
    return SequenceBatch(batch.ids.gather(1, source), segments, batch.word_starts.gather(1, source), batch.keys)
