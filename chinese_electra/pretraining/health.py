"""Held-out metrics, and plain warnings when they show that a network is not learning."""

from collections.abc import Mapping

import torch

from chinese_electra.corpus.store import Corpus
from chinese_electra.objectives.masking import Rows
from chinese_electra.pretraining.loader import RowLoader
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Stepper, autocast

# Evaluating costs at most about as much as this many updates' forward passes.
_MOST_BATCHES = 16
_FEWEST_STEPS_TO_JUDGE = 200
_BARELY_BETTER = 0.98


class HeldOut:
    """The same rows and masks at every evaluation, whatever the run's seed."""

    def __init__(self, corpus: Corpus, settings: Settings) -> None:
        loader = RowLoader(corpus, "heldout", settings.seq_len, seed=0)
        wanted = min(max(1, settings.eval_tokens // settings.seq_len), _MOST_BATCHES * settings.batch_size)
        count = min(wanted, loader.tokens // (settings.seq_len - 2))
        self._rows = loader.rows(torch.arange(count)) if count else None
        self._special = corpus.vocabulary.special

    def __bool__(self) -> bool:
        return self._rows is not None

    @torch.no_grad()
    def measure(self, stepper: Stepper) -> dict[str, float]:
        if self._rows is None:
            return {}
        rows = Rows(*(field.to(stepper.device) for field in self._rows))
        masked = stepper.objective.eval().mask(rows, stepper.settings.masking, self._special)
        with autocast(stepper.device, stepper.execution.precision):
            metrics = stepper.objective.evaluate(masked.split(stepper.execution.micro_batch))
        stepper.objective.train()
        targets = masked.targets[masked.weights > 0]
        shares = self._rows.ids.flatten().bincount() / self._rows.ids.numel()
        metrics["frequency_guess_loss"] = -shares[targets.cpu()].log().mean().nan_to_num().item()
        return {f"heldout_{name}": value for name, value in metrics.items()}


def health_warnings(line: Mapping[str, float], settings: Settings) -> dict[str, str]:
    """Warnings by their kind. Nothing is judged until the warm-up is well over."""
    step = int(line["step"])
    if "heldout_frequency_guess_loss" not in line:
        return {}
    if step < max(_FEWEST_STEPS_TO_JUDGE, min(2 * settings.optimizer.warmup_steps, settings.steps // 2)):
        return {}
    warnings = {}
    loss, guess = line.get("heldout_mlm_loss", 0), line["heldout_frequency_guess_loss"]
    failing = "fills masks no better than guessing by frequency"
    if "heldout_copying_guess_loss" in line:
        loss, guess = line["heldout_all_tokens_loss"], line["heldout_copying_guess_loss"]
        failing = "restores tokens no better than copying its input"
    if loss > _BARELY_BETTER * guess:
        name = "generator" if settings.detects else "model"
        warnings["stalled"] = (
            f"The {name} has stalled: after {step:,} steps it {failing} "
            f"(loss {loss:.2f} against {guess:.2f}). Try the fast recipe, more steps, or another learning rate."
        )
    is_trained = settings.detects and "detection_loss" in line  # in two stages, it is not at first
    if is_trained and line["heldout_detection_loss"] > _BARELY_BETTER * line["heldout_constant_guess_loss"]:
        warnings["collapsed"] = (
            f"The discriminator has collapsed: after {step:,} steps it does no better than giving every token the same "
            f"answer (loss {line['heldout_detection_loss']:.3f} against {line['heldout_constant_guess_loss']:.3f}, "
            f"AUC {line['heldout_auc']:.0f}). Try the fast recipe, a lower learning rate, or a smaller generator."
        )
    return warnings
