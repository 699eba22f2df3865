"""Replaced-token detection (Clark et al. 2020): mask, generate, sample, discriminate."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.networks import (
    TRAINING,
    Discriminator,
    MaskedLanguageModel,
    SummaryHead,
    head_macs,
    network_macs,
)
from chinese_electra.objectives.base import UpdateSize, summary_loss
from chinese_electra.objectives.generation import DetectionConfig, Generator, Replacing
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.mlm import predict_from_states


def constant_guess_loss(replaced_share: float) -> float:
    """The detection loss of the best discriminator that ignores its input."""
    return -sum(share * math.log(share) for share in (replaced_share, 1 - replaced_share) if share > 0)


class ReplacedTokenDetection(Replacing):
    def __init__(self, discriminator: Discriminator, generator: Generator, detection: DetectionConfig) -> None:
        super().__init__()
        self.discriminator, self.generator, self.detection = discriminator, generator, detection
        # Further heads on the discriminator's encoder, which are not exported.
        self.corrector = MaskedLanguageModel(discriminator.encoder) if detection.correction_weight else None
        self.summariser = SummaryHead(discriminator.encoder) if detection.summary_weight else None

    def forward(self, rows: MaskedBatch, size: UpdateSize) -> dict[str, Tensor]:
        generator_loss, corrupted = self.corrupt(rows)
        figures, _ = self.discriminate(rows, corrupted, size)
        mlm_loss = generator_loss / size.chosen
        return figures | {"loss": mlm_loss + figures["loss"], "mlm_loss": mlm_loss}

    def discriminate(self, rows: MaskedBatch, corrupted: Tensor, size: UpdateSize) -> tuple[dict[str, Tensor], Tensor]:
        """Return the figures, and each position's detection loss."""
        replaced = (corrupted != rows.ids).float()  # so a sample that equals the original counts as original
        hidden = self.discriminator.encoder(corrupted, rows.segments)  # [rows, length, hidden]
        logits = self.discriminator.head(hidden).float()
        losses = functional.binary_cross_entropy_with_logits(logits, replaced, reduction="none")
        detection_loss = self.total(losses, rows) / size.tokens
        further = self.further_losses(rows, hidden, size)
        return {
            "loss": self.detection.weight * detection_loss + sum(weight * loss for weight, loss in further.values()),
            "detection_loss": detection_loss,
            "replaced_share": replaced.sum() / size.tokens,
            **{name: loss for name, (_, loss) in further.items()},
        }, losses

    def total(self, losses: Tensor, rows: MaskedBatch) -> Tensor:
        """Sum the detection losses of the positions that are trained on: all of them."""
        return losses.sum()

    def further_losses(self, rows: MaskedBatch, hidden: Tensor, size: UpdateSize) -> dict[str, tuple[float, Tensor]]:
        """Each with its weight."""
        losses = {}
        if self.corrector:
            loss = predict_from_states(self.corrector, hidden, rows).loss
            losses["correction_loss"] = self.detection.correction_weight, loss / size.chosen
        if self.summariser:
            loss = summary_loss(self.summariser, hidden, rows)
            losses["summary_loss"] = self.detection.summary_weight, loss / size.chosen
        return losses

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        parts = []
        for rows in batches:
            _, corrupted = self.corrupt(rows)
            fields = self.discriminator(corrupted, rows.segments).float(), corrupted, rows.ids
            parts.append([self.trained_part(field, rows).cpu() for field in fields])
        logits, shown, originals = map(torch.cat, zip(*parts, strict=True))
        replaced = shown != originals
        # Against a poor generator, a token's rarity alone gives it away. Its own occurrence is not counted.
        uses = originals.bincount(minlength=int(shown.max()) + 1)[shown] - (~replaced).long()
        scores = detection_metrics(logits, replaced) | {"rarity_guess_auc": auc(-uses.float(), replaced)}
        return self.evaluate_generator(batches) | scores

    def trained_part(self, values: Tensor, rows: MaskedBatch) -> Tensor:
        """Of [rows, length], the positions that `total` counts, flattened."""
        return values.flatten()

    def networks(self) -> dict[str, Any]:
        has_network = isinstance(self.generator, MaskedLanguageModel)
        return {"discriminator": self.discriminator} | ({"generator": self.generator} if has_network else {})

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """The corrector reads the discriminator's states, so its head alone counts."""
        products = sum(
            (head_macs if network is self.corrector else network_macs)(network, length, slots)
            for network in self.all_networks()
        )
        return TRAINING * products


def auc(scores: Tensor, replaced: Tensor) -> float:
    """A rank statistic, ties counting half. Importing scikit-learn for it would add a second to every run."""
    originals, others = scores[~replaced].sort().values, scores[replaced]
    wins = sum(int(torch.searchsorted(originals, others, right=right).sum()) for right in (False, True)) / 2
    return 100 * wins / (len(others) * len(originals)) if len(others) and len(originals) else 50.0


def detection_metrics(logits: Tensor, replaced: Tensor) -> dict[str, float]:
    """Accuracy is left out: answering "original" everywhere already scores about 90."""
    flagged = logits > 0
    hits, positives, share = int((flagged & replaced).sum()), int(replaced.sum()), replaced.double().mean().item()
    return {
        "detection_loss": functional.binary_cross_entropy_with_logits(logits, replaced.float()).item(),
        "constant_guess_loss": constant_guess_loss(share),
        "precision": 100 * hits / max(int(flagged.sum()), 1),
        "recall": 100 * hits / max(positives, 1),
        "auc": auc(logits, replaced),
        "replaced_share": share,
    }
