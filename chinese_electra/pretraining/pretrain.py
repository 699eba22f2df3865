"""Start or resume a pretraining run."""

import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object

from chinese_electra.common.errors import Interrupted, UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.common.machine import reusing_freed_memory
from chinese_electra.common.paths import user_path
from chinese_electra.common.storage import OutputFolder, describe_changes
from chinese_electra.corpus.shards import Corpus
from chinese_electra.model.devices import describe_device, start_accelerator
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import autotune, stored_execution, with_stored_execution
from chinese_electra.pretraining.background import Watcher
from chinese_electra.pretraining.batches import Batches, Skip
from chinese_electra.pretraining.checkpoints import Checkpoint, discard_after, newest_checkpoint, save_checkpoint
from chinese_electra.pretraining.divergence import skip_past_divergence, stored_skips
from chinese_electra.pretraining.dry_run import format_plan, make_plan, plan_for_gpus, repetition_warning
from chinese_electra.pretraining.extension import default_corpus
from chinese_electra.pretraining.gpus import parse_gpus
from chinese_electra.pretraining.initialise import initialise, initialise_from_teacher
from chinese_electra.pretraining.loader import training_loader
from chinese_electra.pretraining.loop import Loop, State
from chinese_electra.pretraining.request import Request
from chinese_electra.pretraining.run_folder import (
    RUN_RECORD,
    TOKENIZER_FOLDER,
    draw_curves,
    logged_step,
    longest_sequence,
    read_metrics,
    store_corpus_path,
)
from chinese_electra.pretraining.run_record import describe_hardware, describe_run
from chinese_electra.pretraining.scoring import Scorer, add_scores_to_metrics, discard_scores_after
from chinese_electra.pretraining.step import COMPILED_PARTS, Execution, Stepper
from chinese_electra.pretraining.teacher import Teacher
from chinese_electra.pretraining.teacher_cache import check_cache_folder, remove_run_cache, with_cache
from chinese_electra.pretraining.watchers import check_watchers, watching

_TOKENS_TO_CHECK = 1 << 16
_MANY_WORD_TOKENS = 1 << 24


def pretrain(
    *,
    preset: str | None = None,
    corpus: str | Path | None = None,
    out: str | Path,
    objective: str | None = None,
    recipe: str | None = None,
    init_from: str | Path | None = None,
    extend: str | Path | None = None,
    teacher: str | Path | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    seq_len: int | None = None,
    seed: int | None = None,
    precision: str | None = None,
    save_every: int | None = None,
    score_every: int | None = None,
    tracker: str | None = None,
    settings: Mapping[str, Any] | None = None,
    skip_bad_batches: bool = False,
    dry_run: bool = False,
    plan_for: str | None = None,
    scorer: Scorer | None = None,
) -> dict[str, Any]:
    """Pretrain on a prepared corpus, or resume the run in `out`, and return the last line of its metrics.

    Under `accelerate launch` or `torchrun`, call it in every process. SIGTERM and Ctrl-C save a checkpoint and then
    raise KeyboardInterrupt. The arguments that are not listed here are the settings of those names.

    Args:
        objective: By default `rtd`.
        recipe: By default `fast`.
        init_from: A stock ELECTRA or BERT to continue, with a new schedule. Without `steps`, the length of the run and
            its batch size follow the corpus's size.
        extend: A finished run, or `RUN@STEP`, to carry on to `steps` in all. It gives the settings, and the corpus
            unless another is given. Without it, `preset` and `corpus` are needed.
        teacher: The model that `objective="distil"` learns from.
        score_every: Steps between the checkpoints that another process fine-tunes on the suite `score_suite`.
        tracker: `wandb`, `swanlab` or `mlflow`. It logs into `out` unless its own environment variable says otherwise.
        settings: Any other setting, by its dotted name.
        skip_bad_batches: If the loss was not finite when the run last stopped, go on from the last checkpoint with the
            batches that follow those.
        dry_run: Time a few steps, write nothing, and return the plan.
        plan_for: As `dry_run`, for GPUs that need not be here, such as `8xH100`.
        scorer: How checkpoints are scored. By default, with `bench`.
    """
    named = {"objective": objective, "steps": steps, "batch_size": batch_size, "seq_len": seq_len, "seed": seed}
    named |= {"precision": precision, "save_every": save_every, "score_every": score_every, "tracker": tracker}
    named["distillation.teacher"] = str(teacher) if teacher else None
    changes = {**(settings or {}), **{key: value for key, value in named.items() if value is not None}}
    request = Request(preset, recipe, str(init_from) if init_from else None, changes, str(extend) if extend else None)
    run = user_path(out)
    if corpus is None:
        if request.extend is None:
            raise UserError("Give --corpus, a folder made by `prepare`.")
        corpus = default_corpus(request.extend, run)
    job = _Job(request, Corpus(corpus), run, scorer)
    if dry_run or plan_for:
        return job.plan(plan_for)
    with job.output.locked() if job.accelerator.is_main_process else nullcontext():
        return job.train(skip_bad_batches)


class _Job:
    def __init__(self, request: Request, corpus: Corpus, run: Path, scorer: Scorer | None) -> None:
        self.corpus, self.run, self.scorer = corpus, run, scorer
        self.output = OutputFolder(run, RUN_RECORD)
        self.settled = request.settle(corpus, run, self.output.earlier)
        self.settings, extended = self.settled.settings, self.settled.extended_run
        self.earlier = self.output.earlier or (extended.inherited_record(corpus) if extended else {})
        """The record of the last start, or of the run that this one extends."""
        check_watchers(self.settings, scorer)
        self.loader = training_loader(corpus, self.settings, self.settings.seq_len)
        if self.loader.tokens < self.settings.seq_len:
            raise UserError(
                f"{corpus.folder} has {self.loader.tokens} tokens to train on, less than one sequence of "
                f"{self.settings.seq_len}. Prepare more text, or lower --seq-len."
            )
        self.teacher = self._open_teacher() if self.settings.objective_class.needs_teacher else None
        self.accelerator: Accelerator = start_accelerator()
        self.accelerator.wait_for_everyone()  # so that no process is still reading the folder when one writes

    def _open_teacher(self) -> Teacher:
        check_cache_folder(self.settings)
        teacher = Teacher(self.settings.distillation, self.corpus.vocabulary, self.settings.model.layers)
        if not self.output.earlier:
            teacher.require_knowing(torch.from_numpy(self.loader.passages(_TOKENS_TO_CHECK)))
        if self.earlier.get("teacher_fingerprint") not in (None, teacher.fingerprint):
            raise UserError(
                f"{teacher.config.teacher} has changed since it began to teach {self.run}. Nothing was changed. "
                "Restore it, or give --out a new folder."
            )
        return teacher

    def plan(self, gpus: str | None) -> dict[str, Any]:
        if gpus:
            plan = plan_for_gpus(self.settings, self.run, *parse_gpus(gpus))
        else:
            plan = make_plan(self.settings, self.run, self.accelerator.device, self.accelerator.num_processes)
        corpus = f"{self.corpus.folder}: {self.loader.tokens:,} tokens, vocabulary of {len(self.corpus.vocabulary):,}"
        self._log(format_plan({"Corpus": corpus} | plan.lines(self.loader.tokens)))
        return plan.summary()

    def train(self, skip_bad_batches: bool) -> dict[str, Any]:
        is_main = self.accelerator.is_main_process
        (checkpoint,) = broadcast_object_list([self._checkpoint_to_resume() if is_main else None])
        with ExitStack() as stack:
            if checkpoint and checkpoint.step == self.settings.steps and "result" in self.earlier:
                self._log(f"{self.run} is already finished.")
                result, watchers = self.earlier["result"], self._start_watchers(stack)
            else:
                loop, batches = self._prepare_loop(checkpoint, skip_bad_batches)
                watchers = self._start_watchers(stack)
                with reusing_freed_memory() if self.accelerator.device.type == "cpu" else nullcontext():
                    late_signal = loop.train(batches, watchers)
                (result,) = broadcast_object_list([self._record_result() if is_main else None])
                if late_signal:
                    raise Interrupted(late_signal)
            # This may take long, so it follows the last point at which the other processes wait for this one.
            for watcher in watchers:
                watcher.finish()
        return self._record_result() if is_main and add_scores_to_metrics(self.run) else result

    def _prepare_loop(self, checkpoint: Checkpoint | None, skip_bad_batches: bool) -> tuple[Loop, Batches]:
        is_main, device = self.accelerator.is_main_process, self.accelerator.device
        resumed_step = checkpoint.step if checkpoint else self.settings.first_step
        objective = build_objective(self.settings).to(device)
        execution = self._choose_execution(objective)
        # Another process may have read the record before the divergence was written to it.
        (skips,) = broadcast_object_list([self._skips(resumed_step, skip_bad_batches) if is_main else None])
        if is_main:
            self._write_record(execution, resumed_step, skips)
        if checkpoint is None:
            (checkpoint,) = broadcast_object_list([self._save_first_checkpoint() if is_main else None])
        elif checkpoint.step:
            self._log(f"Resuming {self.run} from step {checkpoint.step:,} of {self.settings.steps:,}.", NOTICE)
        checkpoint.load("weights", dict(objective.named_parameters()))
        if self.teacher:
            processes = self.accelerator.num_processes
            objective.teacher = with_cache(self.teacher, self.settings, self.run, device, processes)
        stepper = Stepper(objective, self.settings, execution, self.corpus.vocabulary.special, self.accelerator)
        return Loop(self.run, self.corpus, stepper, self.accelerator, checkpoint), Batches(self.settings, skips)

    def _start_watchers(self, stack: ExitStack) -> list[Watcher]:
        is_main = self.accelerator.is_main_process
        return stack.enter_context(watching(self.run, self.settings, self.scorer)) if is_main else []

    def _checkpoint_to_resume(self) -> Checkpoint | None:
        checkpoint = newest_checkpoint(self.run)
        if checkpoint is None and logged_step(self.run) > self.settings.first_step:
            raise UserError(
                f"{self.run} has metrics, but its checkpoints are gone. Restore them, or use another --out."
            )
        step = checkpoint.step if checkpoint else self.settings.first_step
        discard_after(self.run, step)
        discard_scores_after(self.run, step)
        return checkpoint

    def _skips(self, resumed_step: int, skip_bad_batches: bool) -> list[Skip]:
        skips = stored_skips(self.earlier)
        if skip_bad_batches and (skip := skip_past_divergence(self.earlier, self.settings, resumed_step)):
            self._log(f"Skipping the batches of steps {skip.from_step + 1:,} to {skip.to_step:,}.", NOTICE)
            skips.append(skip)
        return skips

    def _choose_execution(self, objective: Objective) -> Execution:
        device = self.accelerator.device
        settings = with_stored_execution(self.settings, self.earlier or None, device, self.accelerator.num_processes)
        # All processes must compute alike, so they take what works on every one of them.
        choices = gather_object([autotune(objective, settings, device, self.accelerator.num_processes).execution])
        execution = min(choices, key=lambda choice: (not choice.activation_checkpointing, choice.micro_batch))
        execution = replace(
            execution, **{name: all(getattr(each, name) for each in choices) for name in COMPILED_PARTS}
        )
        if self.earlier and (changes := describe_changes(stored_execution(self.earlier), asdict(execution))):
            self._log(f"Steps are now computed another way ({'; '.join(changes)}), so rounding and dropout differ.")
        self._log(f"{self.accelerator.num_processes} × {describe_device(device)}: {execution}.")
        if warning := repetition_warning(settings, self.loader.tokens):
            self._log(warning, logging.WARNING)
        if settings.ramp.short_rows_share and settings.ramp.short_row >= settings.seq_len:
            remedy = f"Set ramp.short_row below seq_len, which is {settings.seq_len}."
            self._log(f"no sequence is shortened. {remedy}", logging.WARNING)
        return execution

    def _write_record(self, execution: Execution, resumed_step: int, skips: list[Skip]) -> None:
        device, processes = describe_device(self.accelerator.device), self.accelerator.num_processes
        record = describe_run(self.settled, self.corpus, self.teacher, self.earlier, skips)
        record |= {"execution": asdict(execution)} | describe_hardware(device, processes, self.earlier, resumed_step)
        RUN_RECORD.write(self.run, record)
        store_corpus_path(self.run, self.corpus.folder)

    def _record_result(self) -> dict[str, Any]:
        draw_curves(self.run)
        record = RUN_RECORD.read(self.run)
        record["result"] = read_metrics(self.run)[-1] | {"longest_row": longest_sequence(record)}
        RUN_RECORD.write(self.run, record)
        remove_run_cache(self.settings, self.run)
        return record["result"]

    def _save_first_checkpoint(self) -> Checkpoint | None:
        """Saving before the first step finds a bad disk at once."""
        self.corpus.vocabulary.save(self.run / TOKENIZER_FOLDER)
        if extended := self.settled.extended_run:
            self._log(extended.note)
            extended.copy_into(self.run)
        else:
            self._save_initial_weights()
        return newest_checkpoint(self.run)

    def _save_initial_weights(self) -> None:
        """Built on the CPU, the weights are the same for every device."""
        record = RUN_RECORD.read(self.run)
        objective = build_objective(self.settings)
        started = time.process_time()
        if (tokens := min(self.settings.detection.word_tokens, self.loader.tokens)) >= _MANY_WORD_TOKENS:
            self._log(
                f"Counting words in up to {tokens:,} tokens, which can take gigabytes of memory. "
                "To count fewer, give --set detection.word_tokens and a new --out."
            )
        flops = initialise(objective, self.settings, self.loader, self.teacher)
        if self.teacher:
            if self.settings.distillation.inherit:
                self._log(f"Fitting the student to {self.teacher.config.teacher}, on the CPU, which can take minutes.")
            flops += initialise_from_teacher(objective, self.settings, self.corpus, self.teacher)
        record["start"] = {"flops": flops, "cpu_seconds": time.process_time() - started}
        if warm_start := self.settled.warm_start:
            warm_start.load_into(objective)
            settings = self.settings
            schedule = (
                f"The schedule is new: {settings.steps:,} steps of {settings.batch_size} sequences, "
                f"with a peak learning rate of {settings.optimizer.learning_rate:.2g}."
            )
            record["notes"] = [*warm_start.notes, schedule]
            self._log("\n".join(record["notes"]))
            self.settled.warm_start = None  # frees its weights
        RUN_RECORD.write(self.run, record)
        weights = dict(objective.named_parameters())
        save_checkpoint(self.run, asdict(State()), {"weights": weights}, self.settings.keep_checkpoints)

    def _log(self, message: str, level: int = logging.INFO) -> None:
        if self.accelerator.is_main_process:
            logger.log(level, message)
