"""Start or resume a pretraining run."""

import logging
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object

from chinese_electra.common.errors import Interrupted, UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.common.machine import code_version, reusing_freed_memory
from chinese_electra.common.paths import user_path
from chinese_electra.common.resolver import is_on_hub
from chinese_electra.common.storage import OutputFolder, describe_changes
from chinese_electra.corpus.shards import Corpus
from chinese_electra.model.devices import describe_device, start_accelerator
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import autotune, stored_execution, with_stored_execution
from chinese_electra.pretraining.checkpoints import Checkpoint, discard_after, newest_checkpoint, save_checkpoint
from chinese_electra.pretraining.dry_run import format_plan, make_plan, repetition_warning
from chinese_electra.pretraining.initialise import initialise, initialise_from_teacher
from chinese_electra.pretraining.loader import training_loader
from chinese_electra.pretraining.loop import Loop, State
from chinese_electra.pretraining.request import Request, describe_corpus
from chinese_electra.pretraining.run_folder import (
    METRICS_FILE,
    RUN_RECORD,
    TOKENIZER_FOLDER,
    draw_curves,
    longest_sequence,
    read_metrics,
)
from chinese_electra.pretraining.step import COMPILED_PARTS, Execution, Stepper
from chinese_electra.pretraining.teacher import Teacher
from chinese_electra.pretraining.teacher_cache import remove_run_cache, with_cache

_TOKENS_TO_CHECK = 1 << 16


def pretrain(
    *,
    preset: str,
    corpus: str | Path,
    out: str | Path,
    objective: str = "rtd",
    recipe: str | None = None,
    init_from: str | Path | None = None,
    teacher: str | Path | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    seq_len: int | None = None,
    seed: int | None = None,
    precision: str | None = None,
    save_every: int | None = None,
    settings: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Pretrain on a prepared corpus, or resume the run in `out`, and return the last line of its metrics.

    The default `recipe` is `fast`. `settings` takes any other setting by its dotted name. `teacher` is the model
    that `objective="distil"` learns from. With `dry_run`, a few steps are timed, nothing is written, and the plan is
    returned. Under `accelerate launch` or `torchrun`, call it in every process.
    SIGTERM and Ctrl-C save a checkpoint and then raise KeyboardInterrupt.
    """
    named = {"steps": steps, "batch_size": batch_size, "seq_len": seq_len, "seed": seed, "save_every": save_every}
    changes = {"objective": objective, **(settings or {})}
    changes |= {key: value for key, value in (named | {"precision": precision}).items() if value is not None}
    changes |= {"distillation.teacher": str(teacher)} if teacher else {}
    request = Request(preset, recipe, None if init_from is None else str(init_from), changes)
    job = _Job(request, Corpus(corpus), user_path(out))
    if dry_run:
        return job.plan()
    with job.output.locked() if job.accelerator.is_main_process else nullcontext():
        return job.train()


class _Job:
    def __init__(self, request: Request, corpus: Corpus, run: Path) -> None:
        self.corpus, self.run = corpus, run
        self.output = OutputFolder(run, RUN_RECORD)
        self.earlier = self.output.earlier
        self.given = self.earlier.get("given", []) if self.earlier else request.given
        settled = request.settle(corpus, run, self.earlier)
        self.settings, self.inherited, self.warm_start = settled.settings, settled.inherited, settled.warm_start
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
        teacher = Teacher(self.settings.distillation, self.corpus.vocabulary, self.settings.model.layers)
        if not self.earlier:
            teacher.require_knowing(torch.from_numpy(self.loader.passages(_TOKENS_TO_CHECK)))
        elif self.earlier.get("teacher_fingerprint") not in (None, teacher.fingerprint):
            raise UserError(
                f"{teacher.config.teacher} has changed since it began to teach {self.run}. Nothing was changed. "
                "Restore it, or give --out a new folder."
            )
        return teacher

    def plan(self) -> dict[str, Any]:
        plan = make_plan(self.settings, self.run, self.accelerator.device, self.accelerator.num_processes)
        corpus = f"{self.corpus.folder}: {self.loader.tokens:,} tokens, vocabulary of {len(self.corpus.vocabulary):,}"
        self._log(format_plan({"Corpus": corpus} | plan.lines(self.loader.tokens)))
        return plan.summary()

    def train(self) -> dict[str, Any]:
        is_main = self.accelerator.is_main_process
        (checkpoint,) = broadcast_object_list([self._checkpoint_to_resume() if is_main else None])
        if checkpoint and checkpoint.step == self.settings.steps and self.earlier and "result" in self.earlier:
            self._log(f"{self.run} is already finished.")
            return self.earlier["result"]

        objective = build_objective(self.settings).to(self.accelerator.device)
        execution = self._choose_execution(objective)
        record = self._write_record(execution, checkpoint.step if checkpoint else 0) if is_main else {}
        if checkpoint is None:
            (checkpoint,) = broadcast_object_list([self._save_initial_weights(record) if is_main else None])
        elif checkpoint.step:
            self._log(f"Resuming {self.run} from step {checkpoint.step:,} of {self.settings.steps:,}.", NOTICE)
        checkpoint.load("weights", dict(objective.named_parameters()))

        if self.teacher:
            device, processes = self.accelerator.device, self.accelerator.num_processes
            objective.teacher = with_cache(self.teacher, self.settings, self.run, device, processes)
        stepper = Stepper(objective, self.settings, execution, self.corpus.vocabulary.special, self.accelerator)
        with reusing_freed_memory() if stepper.device.type == "cpu" else nullcontext():
            late_signal = Loop(self.run, self.corpus, stepper, self.accelerator, checkpoint).train()
        if is_main:
            draw_curves(self.run)
            record["result"] = read_metrics(self.run)[-1] | {"longest_row": longest_sequence(record)}
            RUN_RECORD.write(self.run, record)
            remove_run_cache(self.run)
        (result,) = broadcast_object_list([record.get("result")])
        if late_signal:
            raise Interrupted(late_signal)
        return result

    def _checkpoint_to_resume(self) -> Checkpoint | None:
        checkpoint = newest_checkpoint(self.run)
        if checkpoint is None and (self.run / METRICS_FILE).exists():
            raise UserError(
                f"{self.run} has metrics, but its checkpoints are gone. Restore them, or use another --out."
            )
        discard_after(self.run, checkpoint.step if checkpoint else 0)
        return checkpoint

    def _choose_execution(self, objective: Objective) -> Execution:
        device = self.accelerator.device
        settings = with_stored_execution(self.settings, self.earlier, device, self.accelerator.num_processes)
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

    def _write_record(self, execution: Execution, resumed_step: int) -> dict[str, Any]:
        earlier = self.earlier or {}
        record = {
            "settings": asdict(replace(self.settings, teacher_cache=None)),  # exports share this record
            "given": self.given,
            "corpus": describe_corpus(self.corpus),
            "licences": {source.name: source.licence for source in self.corpus.sources},
            "cleared_of": earlier.get("cleared_of") if earlier else self._cleared_of(),
            "inherited": self.inherited,
            "parent": self.warm_start.parent_record() if self.warm_start else earlier.get("parent"),
            "hub_models": earlier.get("hub_models", []) if earlier else self._hub_models(),
            "teacher_fingerprint": self.teacher.fingerprint if self.teacher else None,
            "notes": earlier.get("notes", []),
            "start": earlier.get("start"),
            "execution": asdict(execution),
            "device": describe_device(self.accelerator.device),
            "processes": self.accelerator.num_processes,
            "earlier_hardware": self._earlier_hardware(resumed_step),
            "code": code_version(),
            "torch": torch.__version__,
        }
        RUN_RECORD.write(self.run, record)
        return record

    def _earlier_hardware(self, resumed_step: int) -> list[dict[str, Any]]:
        """The devices of the steps before a move, so that their time is not attributed to the current ones."""
        if not self.earlier:
            return []
        stretches = list(self.earlier.get("earlier_hardware", []))
        last = {name: self.earlier[name] for name in ("device", "processes")}
        current = {"device": describe_device(self.accelerator.device), "processes": self.accelerator.num_processes}
        if last != current and resumed_step > (stretches[-1]["until_step"] if stretches else 0):
            stretches.append(last | {"until_step": resumed_step})
        return stretches

    def _cleared_of(self) -> dict[str, str] | None:
        """The evaluation text that the weights have not seen: a continued model has also seen its parent's corpus."""
        cleared_of = self.corpus.cleared_of
        if cleared_of is None or self.warm_start is None:
            return cleared_of
        return {key: name for key, name in cleared_of.items() if key in self.warm_start.main.cleared_of}

    def _hub_models(self) -> list[str]:
        """The hub models that the run learns from, which a model card may name. The others are local paths."""
        models = (self.settings.init_from, self.teacher and self.settings.distillation.teacher)
        return [model for model in models if model and is_on_hub(model)]

    def _save_initial_weights(self, record: dict[str, Any]) -> Checkpoint | None:
        """Saving step 0 finds a bad disk at once. Built on the CPU, the weights are the same for every device."""
        self.corpus.vocabulary.save(self.run / TOKENIZER_FOLDER)
        objective = build_objective(self.settings)
        started = time.process_time()
        flops = initialise(objective, self.settings, self.loader, self.teacher)
        if self.teacher:
            if self.settings.distillation.inherit:
                self._log(f"Fitting the student to {self.teacher.config.teacher}, on the CPU, which can take minutes.")
            flops += initialise_from_teacher(objective, self.settings, self.corpus, self.teacher)
        record["start"] = {"flops": flops, "cpu_seconds": time.process_time() - started}
        if self.warm_start:
            self.warm_start.load_into(objective)
            schedule = f"The schedule is new, with a peak learning rate of {self.settings.optimizer.learning_rate:.2g}."
            record["notes"] = [*self.warm_start.notes, schedule]
            self._log("\n".join(record["notes"]))
            self.warm_start = None
        RUN_RECORD.write(self.run, record)
        weights = dict(objective.named_parameters())
        save_checkpoint(self.run, asdict(State()), {"weights": weights}, self.settings.keep_checkpoints)
        return newest_checkpoint(self.run)

    def _log(self, message: str, level: int = logging.INFO) -> None:
        if self.accelerator.is_main_process:
            logger.log(level, message)
