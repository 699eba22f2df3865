"""ALBERT (Lan et al. 2020): masked language modelling and sentence-order prediction, with one layer at every depth."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.networks import TRAINING, Albert, at_positions
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import (
    MaskedBatch,
    MaskingConfig,
    NoiseStream,
    SequenceBatch,
    mask_sequences,
    uniform,
)
from chinese_electra.objectives.mlm import MaskedLanguageModelling, name_originals
from chinese_electra.text.vocabulary import SpecialIds


def is_swapped(rows: SequenceBatch | MaskedBatch) -> Tensor:
    """[rows]: half of those that have two segments. It follows from the keys, so no label need travel with a row."""
    return (uniform(rows.keys, NoiseStream.SWAPPING, 1)[:, 0] < 0.5) & rows.segments.bool().any(1)


def swap_segments(rows: SequenceBatch) -> SequenceBatch:
    """`[CLS] A [SEP] B [SEP]` to `[CLS] B [SEP] A [SEP]`, which is a rotation of all but the first token."""
    length = rows.ids.shape[1]
    columns, second = torch.arange(length, device=rows.ids.device), rows.segments.sum(1, keepdim=True)
    swapped = is_swapped(rows)[:, None]
    taken_from = torch.where(swapped & (columns > 0), 1 + (columns - 1 - second) % (length - 1), columns)
    segments = torch.where(swapped, (columns > second).long(), rows.segments)
    return SequenceBatch(rows.ids.gather(1, taken_from), segments, rows.word_starts.gather(1, taken_from), rows.keys)


class MaskedModellingWithOrder(MaskedLanguageModelling):
    model: Albert

    def mask(self, rows: SequenceBatch, masking: MaskingConfig, special: SpecialIds) -> MaskedBatch:
        return mask_sequences(swap_segments(rows), masking, special)

    def forward(self, rows: MaskedBatch, size: UpdateSize) -> dict[str, Tensor]:
        model = self.model
        hidden = model.encoder(rows.masked_ids, rows.segments)
        mlm_loss = name_originals(model, model.head(at_positions(hidden, rows.positions)), rows).loss / size.chosen
        losses = functional.cross_entropy(model.order_logits(hidden).float(), is_swapped(rows).long(), reduction="none")
        order_loss = (losses * rows.segments.amax(1)).sum() * rows.ids.shape[1] / size.tokens
        return {"loss": mlm_loss + order_loss, "mlm_loss": mlm_loss, "order_loss": order_loss}

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        hits = []
        for rows in batches:
            guesses = self.model.order_logits(self.model.encoder(rows.masked_ids, rows.segments)).argmax(1)
            hits.append((guesses == is_swapped(rows))[rows.segments.bool().any(1)])
        return super().evaluate(batches) | {"order_accuracy": 100 * torch.cat(hits).float().mean().nan_to_num().item()}

    def flops_per_sequence(self, length: int, slots: int) -> int:
        order_head = self.model.pooler.weight.numel() + self.model.order.weight.numel()
        return super().flops_per_sequence(length, slots) + TRAINING * order_head
