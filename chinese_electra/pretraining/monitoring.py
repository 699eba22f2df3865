"""Watching a run: held-out metrics, warnings when they show that it is not learning, and the metrics log."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import torch
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from chinese_electra.corpus.shards import Corpus
from chinese_electra.pretraining.loader import SequenceLoader
from chinese_electra.pretraining.run_folder import METRICS_FILE
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Stepper, autocast

# Evaluating costs at most about as much as this many updates' forward passes.
_MOST_BATCHES = 16
_FEWEST_STEPS_TO_JUDGE = 200
_BARELY_BETTER = 0.98


class HeldOut:
    """The same sequences and masks at every evaluation, whatever the run's seed."""

    def __init__(self, corpus: Corpus, settings: Settings) -> None:
        loader = SequenceLoader(corpus, "heldout", settings.seq_len, seed=0)
        wanted = min(max(1, settings.eval_tokens // settings.seq_len), _MOST_BATCHES * settings.batch_size)
        count = min(wanted, loader.tokens // (settings.seq_len - 2))
        self._batch = loader.batch(torch.arange(count)) if count else None
        self._special = corpus.vocabulary.special

    def __bool__(self) -> bool:
        return self._batch is not None

    @torch.no_grad()
    def measure(self, stepper: Stepper) -> dict[str, float]:
        if self._batch is None:
            return {}
        batch = self._batch.to(stepper.device)
        masked = stepper.objective.eval().mask(batch, stepper.settings.masking, self._special)
        with autocast(stepper.device, stepper.execution.precision):
            metrics = stepper.objective.evaluate(masked.split(stepper.execution.micro_batch))
        stepper.objective.train()
        targets = masked.targets[masked.weights > 0]
        frequencies = self._batch.ids.flatten().bincount() / self._batch.ids.numel()
        metrics["frequency_guess_loss"] = -frequencies[targets.cpu()].log().mean().nan_to_num().item()
        return {f"heldout_{name}": value for name, value in metrics.items()}


def health_warnings(line: Mapping[str, float], settings: Settings) -> dict[str, str]:
    """Warnings by their kind. Nothing is judged until the warm-up is well over."""
    step = int(line["step"])
    if "heldout_frequency_guess_loss" not in line:
        return {}
    if step < max(_FEWEST_STEPS_TO_JUDGE, min(2 * settings.optimizer.warmup_steps, settings.steps // 2)):
        return {}
    warnings = {}
    check = settings.objective_class.health_check
    loss = line.get(f"heldout_{check.loss}", 0)  # a counted generator has none
    baseline = line[f"heldout_{check.baseline}"]
    only_matches_teacher = "distillation_loss" in line and "mlm_loss" not in line
    if loss > _BARELY_BETTER * baseline and not only_matches_teacher:
        name = "generator" if settings.detects else "model"
        warnings["stalled"] = (
            f"The {name} has stalled: after {step:,} steps it {check.symptom} "
            f"(loss {loss:.2f} against {baseline:.2f}). Try the fast recipe, more steps, or another learning rate."
        )
    is_trained = settings.detects and "detection_loss" in line  # not in the first of two stages
    if is_trained and line["heldout_detection_loss"] > _BARELY_BETTER * line["heldout_constant_guess_loss"]:
        warnings["collapsed"] = (
            f"The discriminator has collapsed: after {step:,} steps it does no better than giving every token the same "
            f"answer (loss {line['heldout_detection_loss']:.3f} against {line['heldout_constant_guess_loss']:.3f}, "
            f"AUC {line['heldout_auc']:.0f}). Try the fast recipe, a lower learning rate, or a smaller generator."
        )
    return warnings


class MetricsLog:
    """Appends to `metrics.jsonl` and TensorBoard, after dropping what was logged past the resumed checkpoint."""

    def __init__(self, run: Path, resumed_step: int, files: ExitStack) -> None:
        _truncate_after(run / METRICS_FILE, resumed_step)
        self._lines = files.enter_context((run / METRICS_FILE).open("ab"))
        self._events = EventFile(run / "tensorboard", resumed_step + 1, files)

    def add(self, line: Mapping[str, float]) -> None:
        self._lines.write(json.dumps(line).encode() + b"\n")
        self._lines.flush()
        self._events.add(int(line["step"]), {name: value for name, value in line.items() if name != "step"})

    def flush_to_disk(self) -> None:
        os.fsync(self._lines.fileno())


class EventFile:
    """A new TensorBoard file, which replaces the points of the folder's earlier ones from `first_step` on.

    It has no writer thread, so that a full disk is one error at the line that met it.
    """

    def __init__(self, folder: Path, first_step: int, files: ExitStack) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._records = RecordWriter(
            files.enter_context((folder / f"events.out.tfevents.{time.time():.6f}").open("wb"))
        )
        self._write(file_version="brain.Event:2")
        self._write(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=scalar_tag(name), simple_value=value) for name, value in metrics.items()]
        self._write(step=step, summary=Summary(value=values))

    def _write(self, **fields: object) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._records.flush()


def scalar_tag(name: str) -> str:
    """A metric's name in TensorBoard and in trackers, which group charts by what precedes the slash."""
    group, _, rest = name.partition("_")
    return f"{group}/{rest or 'average'}" if group in ("heldout", "score") else f"train/{name}"


def _truncate_after(path: Path, step: int) -> None:
    if not path.exists():
        return
    with path.open("rb+") as file:
        kept = 0
        for line in file:
            try:
                if not line.endswith(b"\n") or not 0 < json.loads(line)["step"] <= step:
                    break
            except (ValueError, KeyError, TypeError):  # torn by a kill or a full disk
                break
            kept += len(line)
        file.truncate(kept)
