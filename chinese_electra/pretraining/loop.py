"""The training loop, with its held-out evaluation, health warnings and metrics log."""

import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import torch
from accelerate import Accelerator
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor

from chinese_electra.common.errors import Interrupted, UserError
from chinese_electra.common.log import NOTICE, logger, progress
from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import SequenceBatch
from chinese_electra.pretraining.autotune import random_batch
from chinese_electra.pretraining.checkpoints import Checkpoint, save_checkpoint
from chinese_electra.pretraining.cost import RunCost, peak_flops
from chinese_electra.pretraining.loader import SequenceLoader, prefetch, training_loader
from chinese_electra.pretraining.run_folder import METRICS_FILE, draw_curves
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Stepper, autocast
from chinese_electra.pretraining.stopping import catch_stop_signals

# --- Held-out metrics, and plain warnings when they show that a network is not learning.

# Evaluating costs at most about as much as this many updates' forward passes.
_MOST_BATCHES = 16
_FEWEST_STEPS_TO_JUDGE = 200
_BARELY_BETTER = 0.98


class HeldOut:
    """The same rows and masks at every evaluation, whatever the run's seed."""

    def __init__(self, corpus: Corpus, settings: Settings) -> None:
        loader = SequenceLoader(corpus, "heldout", settings.seq_len, seed=0)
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
        rows = SequenceBatch(*(field.to(stepper.device) for field in self._rows))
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


# --- Append to `metrics.jsonl` and TensorBoard, first forgetting whatever came after the checkpoint being resumed.


class MetricsLog:
    def __init__(self, run: Path, resumed_step: int, files: ExitStack) -> None:
        _forget_after(run / METRICS_FILE, resumed_step)
        (run / "tensorboard").mkdir(exist_ok=True)
        events = run / "tensorboard" / f"events.out.tfevents.{time.time():.6f}"
        # No writer thread, so that a full disk is one error at the line that met it.
        self._lines = files.enter_context((run / METRICS_FILE).open("ab"))
        self._events = RecordWriter(files.enter_context(events.open("wb")))
        self._add_event(file_version="brain.Event:2")
        # TensorBoard drops the points at and after a START's step.
        self._add_event(step=resumed_step + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, line: Mapping[str, float]) -> None:
        self._lines.write(json.dumps(line).encode() + b"\n")
        self._lines.flush()
        values = [
            Summary.Value(
                tag=name.replace("heldout_", "heldout/") if "heldout_" in name else f"train/{name}", simple_value=value
            )
            for name, value in line.items()
            if name != "step"
        ]
        self._add_event(step=line["step"], summary=Summary(value=values))

    def flush_to_disk(self) -> None:
        os.fsync(self._lines.fileno())

    def _add_event(self, **fields: object) -> None:
        self._events.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._events.flush()


def _forget_after(path: Path, step: int) -> None:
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


# --- The training loop: step, log, evaluate, save.

_SECONDS_BETWEEN_PICTURES = 600
_SECONDS_TO_ANSWER_A_SIGNAL = 5


@dataclass
class State:
    """All that a checkpoint holds beside tensors. Rows, masks and dropout follow from the step."""

    step: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    """Of the first process."""
    logged_step: int = 0
    logged_seconds: float = 0.0
    sums: dict[str, float] = field(default_factory=dict)
    """Of each figure since the last logged line, so that a stop between lines does not change the next."""
    scaler: dict[str, float] = field(default_factory=dict)


class Loop:
    def __init__(
        self, run: Path, corpus: Corpus, stepper: Stepper, accelerator: Accelerator, start: Checkpoint
    ) -> None:
        self.run, self.corpus, self.stepper, self.accelerator = run, corpus, stepper, accelerator
        self.settings = settings = stepper.settings
        self.state = State(**start.state)
        if start.step:
            start.load("optimizer", stepper.optimizer.tensors)
        if self.state.scaler and stepper.scaler.is_enabled():
            stepper.scaler.load_state_dict(self.state.scaler)
        self.cost = RunCost(settings)
        self.peak_flops = peak_flops(stepper.device, stepper.execution.precision)[0] * accelerator.num_processes
        self.held_out = HeldOut(corpus, settings)
        tenth = math.ceil(settings.steps / 10 / settings.log_every) * settings.log_every
        self.save_every = settings.save_every or min(max(tenth, 100), 2500)
        self.eval_every = settings.eval_every or min(max(tenth, 50), 1000)
        self._saved_step = self._timed_steps = self._next_meeting = start.step
        self._warned: set[str] = set()
        self._drawn_at = time.monotonic()
        self._log: MetricsLog | None = None

    def train(self) -> int:
        """Return the number of a signal that came too late to stop the run, or 0."""
        state, settings, alone = self.state, self.settings, self.accelerator.num_processes == 1
        if not alone:
            self._settle_gradient_buckets()
        with ExitStack() as encoder_config:
            stop = encoder_config.enter_context(catch_stop_signals())
            advance, shown_step = None, state.step
            if self.accelerator.is_main_process:
                self._log = MetricsLog(self.run, state.step, encoder_config)
                advance = encoder_config.enter_context(
                    progress(f"Pretraining {self.run.name}", settings.steps, state.step)
                )
                if not self.held_out:
                    logger.info("The corpus has less than a row of held-out text, so only training metrics are logged.")
            if settings.steps == 0:
                self._log_start()

            sums: dict[str, Tensor] = {}
            started, started_cpu = time.perf_counter(), time.process_time()
            for rows in self._batches():
                figures = self.stepper.step(rows, state.step) | self._gradient_figures()
                for name, value in figures.items():
                    # Earlier sums are carried by one process, since all are added up.
                    carried = state.sums.get(name, 0.0) if self._log else 0.0
                    sums[name] = sums.get(name, carried) + value.double()
                state.step += 1

                is_last = state.step == settings.steps
                evaluating = is_last or state.step % self.eval_every == 0
                logging = evaluating or state.step == 1 or state.step % settings.log_every == 0
                logging |= (
                    state.step == self.stepper.phase_at(state.step - 1).stage_steps.stop
                )  # figures differ after it
                saving = is_last or state.step % self.save_every == 0
                # Processes hear a signal at different moments, so they agree on it at steps that they all know.
                if not (logging or saving or (stop.signal_number if alone else state.step >= self._next_meeting)):
                    continue
                signal_number = self._collect(sums, stop.signal_number)
                state.seconds += time.perf_counter() - started
                state.cpu_seconds += time.process_time() - started_cpu
                if logging:
                    loss = self._log_line(evaluating)
                    if advance:
                        advance(state.step - shown_step, f"step {state.step:,}, loss {loss:.3f}")
                        shown_step = state.step
                if saving or signal_number:
                    self._save()
                if signal_number and not is_last:
                    self.accelerator.wait_for_everyone()  # a launcher kills the rest when one process exits
                    if self.accelerator.is_main_process:
                        logger.log(NOTICE, f"Stopped, and saved step {state.step:,}. Run the same command to go on.")
                    raise Interrupted(signal_number)
                sums, started, started_cpu = {}, time.perf_counter(), time.process_time()
        return stop.signal_number

    def _settle_gradient_buckets(self) -> None:
        """DDP regroups its gradients after its first pass, which would make a resumed run add them in another order."""
        rows = random_batch(self.settings, self.stepper.execution.micro_batch, self.stepper.device)
        self.stepper.accumulate(rows, 0)
        self.stepper.optimizer.zero_grad()

    def _batches(self) -> Iterator[SequenceBatch]:
        accelerator = self.accelerator
        for phase in self.stepper.phases:
            loader = training_loader(self.corpus, self.settings, phase.length)
            places = torch.arange(phase.rows).tensor_split(accelerator.num_processes)[accelerator.process_index]
            first_rows = range(phase.first_row, phase.first_row + phase.rows * len(phase.steps), phase.rows)
            left = first_rows[max(0, self.state.step - phase.steps.start) :]
            yield from prefetch(loader, map(places.add, left), self.stepper.device)

    def _gradient_figures(self) -> dict[str, Tensor]:
        norm, processes = self.stepper.optimizer.gradient_norm, self.accelerator.num_processes
        if not self.stepper.scaler.is_enabled():
            return {"gradient_norm": norm / processes}
        # In fp16 an overflow is how the loss scale finds its level, and that update is skipped.
        return {"gradient_norm": norm.nan_to_num(0, 0) / processes, "skipped_share": ~norm.isfinite() / processes}

    def _collect(self, sums: dict[str, Tensor], signal_number: int) -> int:
        """Bring the figures to the host: the loop's only wait for the device. Return a signal that any process got."""
        values = torch.stack(list(sums.values()))
        pace = self.state.seconds / self._timed_steps / self.accelerator.num_processes if self._timed_steps else 0
        heard = values.new_tensor([signal_number, signal_number != 0, pace])
        *totals, signal_sum, hearers, pace = self.accelerator.reduce(torch.cat([values, heard]), "sum").tolist()
        self._timed_steps = self.state.step
        self._next_meeting = self.state.step + (int(_SECONDS_TO_ANSWER_A_SIGNAL / pace) if pace else 0)
        self.state.sums = dict(zip(sums, totals, strict=True))
        if not all(map(math.isfinite, totals)):
            self._stop_diverged()
        return round(signal_sum / hearers) if hearers else 0

    def _stop_diverged(self) -> None:
        raise UserError(
            f"The loss or the weights stopped being finite by step {self.state.step:,}. The checkpoint of step "
            f"{self._saved_step:,} is intact, and `export` can use it. To train on, "
            + ("resume with --precision bf16 or fp32, or " if self.stepper.scaler.is_enabled() else "")
            + "start a new run with lower learning rates (--set optimizer.learning_rate=...)."
        )

    def _log_line(self, evaluating: bool) -> float:
        state = self.state
        so_far, latest = self.cost.between(0, state.step), self.cost.between(state.logged_step, state.step)
        steps, seconds = state.step - state.logged_step, state.seconds - state.logged_seconds
        line = {
            "step": state.step,
            "tokens": so_far.tokens,
            "flops": so_far.flops,
            "seconds": state.seconds,
            "cpu_seconds": state.cpu_seconds,
            **{name: total / steps for name, total in state.sums.items()},
            "learning_rate": self.stepper.optimizer.rate_share * self.settings.optimizer.learning_rate,
            "tokens_per_second": latest.tokens / seconds,
            "mfu": latest.model_flops / seconds / self.peak_flops,
        }
        state.logged_step, state.logged_seconds, state.sums = state.step, state.seconds, {}
        if self._log:
            line |= self.held_out.measure(self.stepper) if evaluating else {}
            if not all(map(math.isfinite, line.values())):
                self._stop_diverged()
            self._log.add(line)
            self._warn_of_health(line)
        return line["loss"]

    def _warn_of_health(self, line: dict[str, float]) -> None:
        warnings = health_warnings(line, self.settings)
        length = self.stepper.phase_at(self.state.step - 1).length
        if warnings and length < self.settings.seq_len:
            # Held-out rows are long, and a ramp has not trained their later positions yet.
            short_rows = HeldOut(self.corpus, replace(self.settings, seq_len=length))
            warnings = health_warnings(line | short_rows.measure(self.stepper), self.settings)
        for kind, warning in warnings.items():
            if kind not in self._warned or self.state.step == self.settings.steps:
                self._warned.add(kind)
                logger.warning(warning)

    @torch.no_grad()
    def _log_start(self) -> None:
        """A run of no steps still has a last line: the loss of its starting weights."""
        if self._log:
            loader = training_loader(self.corpus, self.settings, self.settings.seq_len)
            rows = next(prefetch(loader, [torch.arange(self.stepper.execution.micro_batch)], self.stepper.device))
            masked = self.stepper.objective.mask(rows, self.settings.masking, self.corpus.vocabulary.special)
            figures = self.stepper.objective(masked, UpdateSize(rows.ids.numel(), masked.weights.sum().clamp(min=1)))
            line = dict.fromkeys(("step", "tokens", "flops", "seconds", "cpu_seconds"), 0) | {
                name: value.item() for name, value in figures.items()
            }
            self._log.add(line | self.held_out.measure(self.stepper))

    def _save(self) -> None:
        weights: dict[str, Tensor] = dict(self.stepper.objective.named_parameters())
        if not torch.stack([weight.isfinite().all() for weight in weights.values()]).all():
            self._stop_diverged()
        if self._log:
            self._log.flush_to_disk()
            self.state.scaler = self.stepper.scaler.state_dict()
            parts = {"weights": weights, "optimizer": self.stepper.optimizer.tensors}
            save_checkpoint(self.run, asdict(self.state), parts, self.settings.keep_checkpoints)
            if time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_PICTURES:
                draw_curves(self.run)
                self._drawn_at = time.monotonic()
        self._saved_step = self.state.step
