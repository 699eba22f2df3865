"""One arm with one seed: pretrain it if no study has, then fine-tune and probe it. Each result is stored at once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from chinese_electra.bench.cells import Cell, Entrant, Trial
from chinese_electra.bench.store import load_cell, save_cell
from chinese_electra.bench.workers import stored_weight_bytes
from chinese_electra.common.devices import default_device, describe_device
from chinese_electra.common.digests import short_digest
from chinese_electra.common.machine import code_version
from chinese_electra.common.progress import Advance
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.pretraining.pretrain import pretrain
from chinese_electra.pretraining.run_folder import RUN_RECORD, read_metrics
from chinese_electra.release.export import export
from chinese_electra.studies.probes.base import Probe, Subject
from chinese_electra.studies.runs import Run
from chinese_electra.studies.store import Store
from chinese_electra.studies.texts import Texts


def main_folder(store: Store, run: Run) -> Path:
    return store.work(run.key) / "export" / ("discriminator" if run.settings.detects else "model")


@dataclass(frozen=True)
class Job:
    store: Store
    entrant: Entrant
    seed: int
    pretraining: Run | None
    texts: Texts
    trials: Sequence[Trial]
    probes: Mapping[str, Probe]
    probe_trials: Sequence[Trial]
    runs_on_its_gpu: int = 1

    def __str__(self) -> str:
        return f"{self.entrant.name}, seed {self.seed}"

    @property
    def cells(self) -> list[Cell]:
        return [Cell(self.entrant, trial, self.seed) for trial in self.trials]

    @property
    def needs_weights(self) -> bool:
        return bool(self.trials) or not self.probes or any(probe.needs_weights for probe in self.probes.values())

    @property
    def weight_bytes(self) -> int:
        """From which its memory is estimated. ALBERT counts as a BERT: its shared layers save no activations."""
        if self.pretraining is None:
            return 0 if self.entrant.is_baseline else stored_weight_bytes(self.entrant.source)
        settings = self.pretraining.settings
        return 4 * RunCost(replace(settings, objective="mlm") if settings.objective == "albert" else settings).weights

    @property
    def entry(self) -> dict[str, Any]:
        """Its line of the study's listing."""
        run = self.pretraining if self.needs_weights else None
        return {
            "arm": self.entrant.name,
            "seed": self.seed,
            "run": run.key if run else None,
            **({"origin": run.origin} if run and run.parent else {}),
            "cells": {cell.trial.task.name: cell.key for cell in self.cells},
            "probes": {name: self._probe_key(name) for name in self.probes},
        }

    def _probe_key(self, name: str) -> str:
        probe = self.probes[name]
        cells = [Cell(self.entrant, trial, self.seed).key for trial in probe.trials(self.probe_trials)]
        return short_digest([name, probe.identity, self.entrant.fingerprint, self.seed, cells])

    def run(self, advance: Advance) -> dict[str, Any]:
        store = self.store
        with _working_on(
            store, self.entrant.fingerprint if self.pretraining else f"{self.entrant.fingerprint}-{self.seed}"
        ):
            if store.replicate(self.entry):  # another process has just done it
                return {}
            if self.pretraining and self.needs_weights:
                self._pretrain(self.pretraining)
                advance(0.8)
            for cell in self.cells:
                if load_cell(store.folder, cell.key) is None:
                    save_cell(store.folder, cell.key, cell.run(lambda amount=1, note="": None))
            subject = Subject(self.entrant, self.seed, self.pretraining.settings if self.pretraining else None)
            for name, probe in self.probes.items():
                if store.load("probes", key := self._probe_key(name)) is None:
                    with probe.conditions():
                        figures = probe.measure(subject, probe.trials(self.probe_trials))
                        origin = {"device": describe_device(default_device()), "code": code_version()}
                    store.save("probes", key, {"probe": name, "figures": figures, **origin})
        return {}

    def _pretrain(self, run: Run) -> None:
        """A run whose record is stored, but whose weights were not kept, is trained again."""
        store, work = self.store, self.store.work(run.key)
        if main_folder(store, run).is_dir() and store.load("runs", run.key):
            return
        if run.parent:
            with _working_on(store, run.parent.key):
                self._pretrain(run.parent)
        with (work / "log.txt").open("a", encoding="utf-8") as log, redirect_stderr(log):
            pretrain(
                preset=run.settings.preset,
                recipe=run.settings.recipe,
                corpus=self.texts.corpus(run.text),
                out=work / "run",
                init_from=main_folder(store, run.parent).parent if run.parent else None,
                settings=run.changes,
            )
            export(work / "run", out=work / "export")
        if store.load("runs", run.key) is None:
            parent = store.load("runs", run.parent.key) if run.parent else None
            store.save("runs", run.key, _summary(work / "run", parent, self.runs_on_its_gpu))


@contextmanager
def _working_on(store: Store, key: str) -> Iterator[None]:
    """Several studies may run in one folder at once. One that needs a run in progress waits for it."""
    store.work(key).mkdir(parents=True, exist_ok=True)
    with FileLock(store.work(key) / ".lock"):
        yield


def _summary(folder: Path, parent: dict[str, Any] | None, runs_on_its_gpu: int) -> dict[str, Any]:
    """The cost is everything that the model took: its starting weights, its steps, and the run that it continues."""
    record, lines = RUN_RECORD.read(folder), read_metrics(folder)
    parts = [lines[-1], record["start"], parent["cost"] if parent else {}]
    checks = [line for line in lines if any(name.startswith("heldout_") for name in line)]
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
        "device": _timed_on(record, parent) + f", shared by {runs_on_its_gpu} runs" * (runs_on_its_gpu > 1),
        "on_gpu": default_device().type == "cuda",
        **{name: record[name] for name in ("execution", "code", "torch")},
        "corpus": record["corpus"]["fingerprint"],
    }


def _timed_on(record: dict[str, Any], parent: dict[str, Any] | None) -> str:
    """A run that moved names all its devices, so that its time is never compared with that of a run on one of them."""
    stretches = [*([parent] if parent else []), *record.get("earlier_hardware", []), record]
    return ", then ".join(dict.fromkeys(stretch["device"] for stretch in stretches))
