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
from chinese_electra.objectives.auxiliary import AuxiliaryHeads, WeightedLosses
from chinese_electra.objectives.base import Metrics, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.generation import GeneratorObjective, build_encoder_and_generator
from chinese_electra.objectives.masking import MaskedBatch
from chinese_electra.objectives.mlm import predict_from_states, summary_loss


class ReplacedTokenDetection(GeneratorObjective):
    detects = True

    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__(config)
        encoder, generator = build_encoder_and_generator(config)
        self.discriminator, self.generator = Discriminator(encoder), generator
        # Auxiliary heads on the discriminator's encoder. They are not exported.
        self.corrector = MaskedLanguageModel(encoder) if config.detection.correction_weight else None
        self.summariser = SummaryHead(encoder) if config.detection.summary_weight else None
        self.auxiliary = AuxiliaryHeads(config)

    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        generator_loss, corrupted = self.corrupt(batch)
        metrics, _ = self.discriminate(batch, corrupted, size)
        mlm_loss = generator_loss / size.chosen
        return metrics | {"loss": mlm_loss + metrics["loss"], "mlm_loss": mlm_loss}

    def discriminate(self, batch: MaskedBatch, corrupted: Tensor, size: UpdateSize) -> tuple[Metrics, Tensor]:
        """Return the metrics, and each position's detection loss."""
        return self.detection_losses(batch, corrupted, self.discriminator.encoder(corrupted, batch.segments), size)

    def detection_losses(
        self, batch: MaskedBatch, corrupted: Tensor, hidden: Tensor, size: UpdateSize
    ) -> tuple[Metrics, Tensor]:
        """The same from the discriminator's hidden states, [batch, length, hidden]."""
        replaced = (corrupted != batch.ids).float()  # a sample that equals the original counts as original
        logits = self.discriminator.head(hidden).float()
        losses = functional.binary_cross_entropy_with_logits(logits, replaced, reduction="none")
        detection_loss = self.sum_losses(losses, batch) / size.tokens
        auxiliary = self.auxiliary_losses(batch, corrupted, hidden, size)
        auxiliary_loss = sum(weight * loss for weight, loss in auxiliary.values())
        return {
            "loss": self.config.detection.weight * detection_loss + auxiliary_loss,
            "detection_loss": detection_loss,
            "replaced_share": replaced.sum() / size.tokens,
            **{name: loss for name, (_, loss) in auxiliary.items()},
        }, losses

    def sum_losses(self, losses: Tensor, batch: MaskedBatch) -> Tensor:
        """Sum the detection losses, [batch, length], over the positions that are trained on: all of them."""
        return losses.sum()

    def at_trained_positions(self, values: Tensor, batch: MaskedBatch) -> Tensor:
        """Flatten [batch, length] to the positions that `sum_losses` counts."""
        return values.flatten()

    def auxiliary_losses(
        self, batch: MaskedBatch, corrupted: Tensor, hidden: Tensor, size: UpdateSize
    ) -> WeightedLosses:
        losses = self.auxiliary(hidden, corrupted, batch, size, self.discriminator.encoder.kernels.compile_heads)
        if self.corrector:
            loss = predict_from_states(self.corrector, hidden, batch).loss
            losses["correction_loss"] = self.config.detection.correction_weight, loss / size.chosen
        if self.summariser:
            loss = summary_loss(self.summariser, hidden, batch)
            losses["summary_loss"] = self.config.detection.summary_weight, loss / size.chosen
        return losses

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        parts = []
        for batch in batches:
            _, corrupted = self.corrupt(batch)
            fields = self.discriminator(corrupted, batch.segments).float(), corrupted, batch.ids
            parts.append([self.at_trained_positions(field, batch).cpu() for field in fields])
        logits, inputs, originals = map(torch.cat, zip(*parts, strict=True))
        replaced = inputs != originals
        # A baseline: a poor generator's samples can be told by their rarity alone. A token does not count itself.
        counts = originals.bincount(minlength=int(inputs.max()) + 1)[inputs] - (~replaced).long()
        metrics = detection_metrics(logits, replaced) | {"rarity_guess_auc": auc(-counts.float(), replaced)}
        return self.evaluate_generator(batches) | metrics

    def networks(self) -> dict[str, Any]:
        if isinstance(self.generator, MaskedLanguageModel):
            return {"discriminator": self.discriminator, "generator": self.generator}
        return {"discriminator": self.discriminator}

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """The corrector reads the discriminator's hidden states, so only its head counts."""
        return self.auxiliary.flops_per_sequence(length) + TRAINING * sum(
            (head_macs if network is self.corrector else network_macs)(network, length, slots)
            for network in self.all_networks()
        )


def detection_metrics(logits: Tensor, replaced: Tensor) -> dict[str, float]:
    """Accuracy is left out: answering "original" everywhere already scores about 90."""
    flagged = logits > 0
    hits, positives, share = int((flagged & replaced).sum()), int(replaced.sum()), replaced.double().mean().item()
    return {
        "detection_loss": functional.binary_cross_entropy_with_logits(logits, replaced.float()).item(),
        # The loss of the best discriminator that ignores its input.
        "constant_guess_loss": -sum(prob * math.log(prob) for prob in (share, 1 - share) if prob > 0),
        "precision": 100 * hits / max(int(flagged.sum()), 1),
        "recall": 100 * hits / max(positives, 1),
        "auc": auc(logits, replaced),
        "replaced_share": share,
    }


def auc(scores: Tensor, replaced: Tensor) -> float:
    """From ranks, with ties counting half. Importing scikit-learn for it would add a second to every run."""
    negatives, positives = scores[~replaced].sort().values, scores[replaced]
    wins = sum(int(torch.searchsorted(negatives, positives, right=right).sum()) for right in (False, True)) / 2
    return 100 * wins / (len(positives) * len(negatives)) if len(positives) and len(negatives) else 50.0
