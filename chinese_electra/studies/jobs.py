"""A study's unit of work, one arm with one seed, and the corpora that it trains on."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stderr
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from chinese_electra.bench.eval_jobs import EvalJob, ModelRef, TaskConfig, no_progress
from chinese_electra.bench.migration import carry_over, carry_over_cell, old_key
from chinese_electra.common.log import Advance
from chinese_electra.common.machine import code_version
from chinese_electra.common.storage import locked_folder, short_digest, write_text
from chinese_electra.corpus.prepare import prepare
from chinese_electra.corpus.shards import CORPUS_RECORD, Corpus
from chinese_electra.model.devices import default_device, describe_device
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.pretraining.pretrain import pretrain
from chinese_electra.pretraining.request import describe_corpus
from chinese_electra.pretraining.run_folder import RUN_RECORD, read_metrics
from chinese_electra.release.export import export
from chinese_electra.studies.folder import StudyStore
from chinese_electra.studies.probes.base import Probe, Subject
from chinese_electra.studies.runs import Run
from chinese_electra.tasks.catalog import load_task


@dataclass(frozen=True)
class Texts:
    """The corpora that arms train on: the general one, and one made of the tasks' training text."""

    store: StudyStore
    general: Path | None
    """None if no arm is pretrained."""
    task_passages: Sequence[str] = ()

    def identities(self) -> dict[str, Any]:
        general = describe_corpus(Corpus(self.general)) if self.general else None
        return {"corpus": general, "tasks": [general and general["vocabulary"], short_digest(self.task_passages)]}

    def tokens(self, text: str) -> int:
        """The tasks' text is not tokenised until an arm trains on it, so its characters stand in."""
        assert self.general
        if text == "corpus":
            return sum(source["tokens"] for source in describe_corpus(Corpus(self.general))["sources"].values())
        return sum(map(len, self.task_passages))

    def corpus(self, text: str) -> Path:
        assert self.general
        if text == "corpus":
            return self.general
        work = self.store.work(f"text-{short_digest(self.identities()['tasks'])}")
        with locked_folder(work, wait=True):
            if not CORPUS_RECORD.exists(work / "corpus"):
                lines = (json.dumps({"text": passage}, ensure_ascii=False) + "\n" for passage in self.task_passages)
                write_text(work / "text.jsonl", "".join(lines))
                vocabulary = str(self.general / "tokenizer")
                prepare([work / "text.jsonl"], out=work / "corpus", vocab=vocabulary, clean=False, workers=1)
        return work / "corpus"


def task_passages(tasks: Sequence[str | Path], task_configs: Sequence[TaskConfig]) -> list[str]:
    """The whole training split of each task, without labels, less any text that is also in an evaluation split."""
    passages: dict[str, None] = {}
    for location, config in zip(tasks, task_configs, strict=True):
        whole, kind = load_task(location), config.task.kind
        others = [examples for split, examples in whole.splits.items() if split != "train"]
        scored = {
            kind.group(example) for examples in (*others, config.task.splits[config.split]) for example in examples
        }
        passages |= dict.fromkeys(text for text in map(kind.group, whole.splits["train"]) if text not in scored)
    return [text.strip() for text in passages]


def main_folder(store: StudyStore, run: Run) -> Path:
    return store.work(run.key) / "export" / ("discriminator" if run.settings.detects else "model")


@dataclass(frozen=True)
class StudyJob:
    """Pretrain one arm with one seed unless a study already has, then fine-tune and probe it."""

    store: StudyStore
    model_ref: ModelRef
    seed: int
    pretraining: Run | None
    texts: Texts
    task_configs: Sequence[TaskConfig]
    probes: Mapping[str, Probe]
    probe_task_configs: Sequence[TaskConfig]
    runs_per_gpu: int = 1

    def __str__(self) -> str:
        return f"{self.model_ref.name}, seed {self.seed}"

    @property
    def eval_jobs(self) -> list[EvalJob]:
        return [EvalJob(self.model_ref, config, self.seed) for config in self.task_configs]

    @property
    def needs_weights(self) -> bool:
        return bool(self.task_configs) or not self.probes or any(probe.needs_weights for probe in self.probes.values())

    @property
    def weight_bytes(self) -> int:
        """For estimating its memory. Shared layers count once for each depth, since they save no activations."""
        if self.pretraining is None:
            return self.model_ref.weight_bytes
        settings = self.pretraining.settings
        unshared = replace(settings, objective="mlm") if settings.objective_class.shares_layers else settings
        return 4 * RunCost(unshared).weights

    @property
    def entry(self) -> dict[str, Any]:
        """Its line of the study's listing."""
        run = self.pretraining if self.needs_weights else None
        return {
            "arm": self.model_ref.name,
            "seed": self.seed,
            "run": run.key if run else None,
            **({"origin": run.origin} if run and run.parent else {}),
            "cells": {job.task_config.task.name: job.key for job in self.eval_jobs},
            "probes": {name: self._probe_key(name) for name in self.probes},
        }

    def _probe_key(self, name: str, job_key: Callable[[EvalJob], str] = lambda job: job.key) -> str:
        probe = self.probes[name]
        jobs = [EvalJob(self.model_ref, config, self.seed) for config in probe.task_configs(self.probe_task_configs)]
        return short_digest([name, probe.identity, self.model_ref.fingerprint, self.seed, list(map(job_key, jobs))])

    def migrate(self) -> None:
        """Carry its results over from their old keys."""
        with self.store.locked():
            for job in self.eval_jobs:
                carry_over_cell(self.store, job)
            for name in self.probes:
                carry_over(self.store, "probes", self._probe_key(name, old_key), self._probe_key(name))

    def run(self, advance: Advance) -> dict[str, Any]:
        """Each result is stored as soon as it is known, so there is none to return."""
        store, fingerprint = self.store, self.model_ref.fingerprint
        with _working_on(store, fingerprint if self.pretraining else f"{fingerprint}-{self.seed}"):
            if store.replicate(self.entry):  # another process has just done it
                return {}
            if self.pretraining and self.needs_weights:
                self._pretrain(self.pretraining)
                advance(0.8)
            for job in self.eval_jobs:
                if store.load("cells", job.key) is None:
                    store.save("cells", job.key, job.run(no_progress))
            subject = Subject(self.model_ref, self.seed, self.pretraining.settings if self.pretraining else None)
            for name, probe in self.probes.items():
                if store.load("probes", key := self._probe_key(name)) is None:
                    with probe.conditions():
                        metrics = probe.measure(subject, probe.task_configs(self.probe_task_configs))
                        origin = {"device": describe_device(default_device()), "code": code_version()}
                    store.save("probes", key, {"probe": name, "figures": metrics, **origin})
        return {}

    def _pretrain(self, run: Run) -> None:
        """A run whose record is stored, but whose weights were not kept, is trained again."""
        store, work = self.store, self.store.work(run.key)
        if main_folder(store, run).is_dir() and store.load("runs", run.key):
            return
        if run.parent:
            with _working_on(store, run.parent.key):
                self._pretrain(run.parent)
        # A run's key leaves out its recipe's name, so the same run may have been begun under another.
        is_begun = RUN_RECORD.exists(work / "run")
        recipe = RUN_RECORD.read(work / "run")["settings"]["recipe"] if is_begun else run.settings.recipe
        with (work / "log.txt").open("a", encoding="utf-8") as log, redirect_stderr(log):
            pretrain(
                preset=run.settings.preset,
                recipe=recipe,
                corpus=self.texts.corpus(run.text),
                out=work / "run",
                init_from=main_folder(store, run.parent).parent if run.parent else None,
                settings=run.changes,
            )
            export(work / "run", out=work / "export")
        if store.load("runs", run.key) is None:
            parent = store.load("runs", run.parent.key) if run.parent else None
            store.save("runs", run.key, _run_summary(work / "run", parent, self.runs_per_gpu))


def _working_on(store: StudyStore, key: str) -> AbstractContextManager[None]:
    """Several studies may run in one folder at once. One that needs a run in progress waits for it."""
    return locked_folder(store.work(key), wait=True)


def _run_summary(folder: Path, parent: dict[str, Any] | None, runs_per_gpu: int) -> dict[str, Any]:
    """The cost is everything that the model took: its initialisation, its steps, and the run that it continues."""
    record, lines = RUN_RECORD.read(folder), read_metrics(folder)
    parts = [lines[-1], record["start"], parent["cost"] if parent else {}]
    checks = [line for line in lines if any(name.startswith("heldout_") for name in line)]
    device = _timed_on(record, parent)
    return {
        "settings": record["settings"] | {"init_from": parent and "its parent"},
        "cost": {
            name: sum(part.get(name, 0) for part in parts) for name in ("tokens", "flops", "cpu_seconds", "seconds")
        },
        "heldout": {name.removeprefix("heldout_"): value for name, value in lines[-1].items() if "heldout_" in name},
        "curve": {
            name: [float(f"{line[name]:.5g}") for line in checks]
            for name in ("step", "heldout_mlm_loss", "heldout_detection_loss", "heldout_auc")
            if checks and name in checks[-1]
        },
        "device": f"{device}, shared by {runs_per_gpu} runs" if runs_per_gpu > 1 else device,
        "on_gpu": default_device().type == "cuda",
        **{name: record[name] for name in ("execution", "code", "torch")},
        "corpus": record["corpus"]["fingerprint"],
    }


def _timed_on(record: dict[str, Any], parent: dict[str, Any] | None) -> str:
    """A run that moved names all its devices, so that its time is never compared with that of a run on one of them."""
    stretches = [*([parent] if parent else []), *record.get("earlier_hardware", []), record]
    return ", then ".join(dict.fromkeys(stretch["device"] for stretch in stretches))
