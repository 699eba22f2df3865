"""The training loop: step, log, evaluate, save."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor

from chinese_electra.common.errors import Interrupted
from chinese_electra.common.log import NOTICE, logger, progress
from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.pretraining.autotune import random_batch
from chinese_electra.pretraining.background import Watcher
from chinese_electra.pretraining.batches import Batches
from chinese_electra.pretraining.checkpoints import Checkpoint, keep_checkpoint, save_checkpoint
from chinese_electra.pretraining.cost import RunCost, peak_flops
from chinese_electra.pretraining.divergence import divergence_error, record_divergence
from chinese_electra.pretraining.keeping import kept_parts
from chinese_electra.pretraining.loader import prefetch, training_loader
from chinese_electra.pretraining.monitoring import HeldOut, MetricsLog, health_warnings
from chinese_electra.pretraining.run_folder import draw_curves
from chinese_electra.pretraining.step import Stepper
from chinese_electra.pretraining.stopping import catch_stop_signals

_SECONDS_BETWEEN_PLOTS = 600
_SECONDS_TO_ANSWER_A_SIGNAL = 5


@dataclass
class State:
    """All that a checkpoint holds beside tensors. Sequences, masks and dropout follow from the step."""

    step: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    """The main process's CPU time."""
    logged_step: int = 0
    logged_seconds: float = 0.0
    sums: dict[str, float] = field(default_factory=dict)
    """Each metric's sum since the last logged line, so that a stop between lines does not change the next."""
    scaler: dict[str, float] = field(default_factory=dict)


class Loop:
    def __init__(
        self, run: Path, corpus: Corpus, stepper: Stepper, accelerator: Accelerator, checkpoint: Checkpoint
    ) -> None:
        self.run, self.corpus, self.stepper, self.accelerator = run, corpus, stepper, accelerator
        self.settings = settings = stepper.settings
        self.state = State(**checkpoint.state)
        if checkpoint.has("optimizer"):
            checkpoint.load("optimizer", stepper.optimizer.tensors)
        if self.state.scaler and stepper.scaler.is_enabled():
            stepper.scaler.load_state_dict(self.state.scaler)
        self.cost = RunCost(settings)
        self.peak_flops = peak_flops(stepper.device, stepper.execution.precision)[0] * accelerator.num_processes
        self.held_out = HeldOut(corpus, settings)
        tenth = math.ceil(settings.steps / 10 / settings.log_every) * settings.log_every
        self.save_every = settings.save_every or min(max(tenth, 100), 2500)
        self.eval_every = settings.eval_every or min(max(tenth, 50), 1000)
        self._kept_parts = kept_parts(settings)
        self._saved_step = self._timed_steps = self._next_signal_check = checkpoint.step
        self._warned: set[str] = set()
        self._drawn_at = time.monotonic()
        self._log: MetricsLog | None = None

    def train(self, batches: Batches, watchers: Sequence[Watcher]) -> int:
        """Return the number of a signal that came too late to stop the run, or 0."""
        state, settings, alone = self.state, self.settings, self.accelerator.num_processes == 1
        if not alone:
            self._settle_gradient_buckets()
        with ExitStack() as stack:
            stop = stack.enter_context(catch_stop_signals())
            advance, shown_step = None, state.step
            if self.accelerator.is_main_process:
                self._log = MetricsLog(self.run, state.step, stack)
                advance = stack.enter_context(progress(f"Pretraining {self.run.name}", settings.steps, state.step))
                if not self.held_out:
                    logger.info("The held-out text is shorter than one sequence, so only training metrics are logged.")
            if settings.steps == 0:
                self._log_initial_loss()

            sums: dict[str, Tensor] = {}
            started, started_cpu = time.perf_counter(), time.process_time()
            rank, processes = self.accelerator.process_index, self.accelerator.num_processes
            for batch in batches.read(self.corpus, state.step, self.stepper.device, rank, processes):
                metrics = self.stepper.step(batch, state.step) | self._gradient_metrics()
                for name, value in metrics.items():
                    # Earlier sums are carried by one process, since all are added up.
                    carried = state.sums.get(name, 0.0) if self._log else 0.0
                    sums[name] = sums.get(name, carried) + value.double()
                state.step += 1

                is_last = state.step == settings.steps
                evaluating = is_last or state.step % self.eval_every == 0
                logging = evaluating or state.step == 1 or state.step % settings.log_every == 0
                logging |= settings.is_scored(state.step)
                # The next stage may have other metrics.
                logging |= state.step == self.stepper.phase_at(state.step - 1).stage_steps.stop
                saving = is_last or state.step % self.save_every == 0
                keeping = state.step in self._kept_parts
                # Processes get a signal at different moments, so they check for it together, at agreed steps.
                checking = stop.signal_number if alone else state.step >= self._next_signal_check
                if not (logging or saving or keeping or checking):
                    continue
                signal_number = self._collect(sums, stop.signal_number)
                state.seconds += time.perf_counter() - started
                state.cpu_seconds += time.process_time() - started_cpu
                if logging:
                    loss = self._log_line(evaluating)
                    if advance:
                        advance(state.step - shown_step, f"step {state.step:,}, loss {loss:.3f}")
                        shown_step = state.step
                if keeping or saving or signal_number:
                    self._save(to_resume_from=saving or signal_number != 0)
                for watcher in watchers if logging else ():
                    watcher.poll()
                if signal_number and not is_last:
                    self.accelerator.wait_for_everyone()  # a launcher kills the rest when one process exits
                    if self.accelerator.is_main_process:
                        logger.log(NOTICE, f"Stopped, and saved step {state.step:,}. Run the same command to go on.")
                    raise Interrupted(signal_number)
                sums, started, started_cpu = {}, time.perf_counter(), time.process_time()
        return stop.signal_number

    def _settle_gradient_buckets(self) -> None:
        """DDP regroups its gradients after its first pass, which would make a resumed run add them in another order."""
        batch = random_batch(self.settings, self.stepper.execution.micro_batch, self.stepper.device)
        self.stepper.accumulate(batch, 0)
        self.stepper.optimizer.zero_grad()

    def _gradient_metrics(self) -> dict[str, Tensor]:
        norm, processes = self.stepper.optimizer.gradient_norm, self.accelerator.num_processes
        if not self.stepper.scaler.is_enabled():
            return {"gradient_norm": norm / processes}
        # In fp16, overflows are normal while the loss scale adjusts, and those updates are skipped.
        return {"gradient_norm": norm.nan_to_num(0, 0) / processes, "skipped_share": ~norm.isfinite() / processes}

    def _collect(self, sums: dict[str, Tensor], signal_number: int) -> int:
        """Bring the metrics to the host: the loop's only wait for the device. Return a signal that any process got."""
        values = torch.stack(list(sums.values()))
        # Every process must choose the same next check, so they use their mean time per step.
        pace = self.state.seconds / self._timed_steps / self.accelerator.num_processes if self._timed_steps else 0
        extras = values.new_tensor([signal_number, signal_number != 0, pace])
        *totals, signal_sum, signalled, pace = self.accelerator.reduce(torch.cat([values, extras]), "sum").tolist()
        self._timed_steps = self.state.step
        self._next_signal_check = self.state.step + (int(_SECONDS_TO_ANSWER_A_SIGNAL / pace) if pace else 0)
        self.state.sums = dict(zip(sums, totals, strict=True))
        if not all(map(math.isfinite, totals)):
            self._stop_diverged()
        return round(signal_sum / signalled) if signalled else 0

    def _stop_diverged(self) -> None:
        if self._log:
            record_divergence(self.run, self.state.step)
        raise divergence_error(self.run, self.state.step, self._saved_step, self.stepper.scaler.is_enabled())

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
            "learning_rate": self.stepper.optimizer.lr_scale * self.settings.optimizer.learning_rate,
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
        length = self.stepper.phase_at(self.state.step - 1).seq_len
        if warnings and length < self.settings.seq_len:
            # Held-out sequences are long, and a ramp has not trained their later positions yet.
            short_held_out = HeldOut(self.corpus, replace(self.settings, seq_len=length))
            warnings = health_warnings(line | short_held_out.measure(self.stepper), self.settings)
        for kind, warning in warnings.items():
            if kind not in self._warned or self.state.step == self.settings.steps:
                self._warned.add(kind)
                logger.warning(warning)

    @torch.no_grad()
    def _log_initial_loss(self) -> None:
        """A run of no steps still has a last line: the loss of its initial weights."""
        if self._log:
            loader = training_loader(self.corpus, self.settings, self.settings.seq_len)
            batch = next(prefetch(loader, [torch.arange(self.stepper.execution.micro_batch)], self.stepper.device))
            masked = self.stepper.objective.mask(batch, self.settings.masking, self.corpus.vocabulary.special)
            metrics = self.stepper.objective(masked, UpdateSize(batch.ids.numel(), masked.weights.sum().clamp(min=1)))
            line = dict.fromkeys(("step", "tokens", "flops", "seconds", "cpu_seconds"), 0) | {
                name: value.item() for name, value in metrics.items()
            }
            self._log.add(line | self.held_out.measure(self.stepper))

    def _save(self, to_resume_from: bool) -> None:
        weights: dict[str, Tensor] = dict(self.stepper.objective.named_parameters())
        if not torch.stack([weight.isfinite().all() for weight in weights.values()]).all():
            self._stop_diverged()
        if to_resume_from:
            self._saved_step = self.state.step
        if not self._log:
            return
        self._log.flush_to_disk()
        self.state.scaler = self.stepper.scaler.state_dict()
        state, parts = asdict(self.state), {"weights": weights, "optimizer": self.stepper.optimizer.tensors}
        # Kept first: after a kill between the two, the run resumes from an earlier step and keeps this one again.
        if kept := self._kept_parts.get(self.state.step):
            keep_checkpoint(self.run, state, {name: parts[name] for name in kept})
        if to_resume_from:
            save_checkpoint(self.run, state, parts, self.settings.keep_checkpoints)
        if time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_PLOTS:
            draw_curves(self.run)
            self._drawn_at = time.monotonic()
