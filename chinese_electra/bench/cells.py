"""A cell is one model on one task with one seed: the unit that is run, stored and resumed."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from chinese_electra.common.digests import short_digest
from chinese_electra.common.machine import code_version, cpu_name
from chinese_electra.common.progress import Advance
from chinese_electra.tasks.assessment import assess
from chinese_electra.tasks.baselines import run_baseline
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.settings import ModelTraits, SettingsTable, resolve_settings

if TYPE_CHECKING:
    from chinese_electra.tasks.experiment import Outcome
    from chinese_electra.tasks.runner import Runner


@dataclass(frozen=True)
class Entrant:
    name: str
    source: str
    fingerprint: str
    traits: ModelTraits | None = None
    """None for a baseline."""

    @property
    def is_baseline(self) -> bool:
        return self.traits is None


@dataclass(frozen=True)
class Trial:
    """A task as every model gets it."""

    task: Task
    split: str
    settings: Mapping[str, Any]
    settings_for: SettingsTable
    changes: Mapping[str, Any]
    """The user's, which override the suite's two kinds of settings."""
    subset: bool = False

    @cached_property
    def data(self) -> dict[str, Any]:
        return self.task.describe(*self.task.splits)

    @cached_property
    def conditions(self) -> str:
        """What two models' scores must have in common to be compared: also the rules that gave each its settings."""
        return short_digest([self.basis, self.task.spec.settings, self.settings_for])

    @cached_property
    def basis(self) -> str:
        """The part of `conditions` that bears on every model. A rule for other models makes no cell stale."""
        spec, data = self.task.spec, [self.data["train"], self.data[self.split]]
        return short_digest([data, self.split, spec.version, spec.headline, {**self.settings, **self.changes}])

    def changes_for(self, traits: ModelTraits) -> dict[str, Any]:
        by_model = {key: value for group in traits.groups for key, value in self.settings_for.get(group, {}).items()}
        return {**self.settings, **by_model, **self.changes}


@dataclass(frozen=True)
class Cell:
    entrant: Entrant
    trial: Trial
    seed: int

    def __str__(self) -> str:
        return f"{self.entrant.name} on {self.trial.task.name}" + f", seed {self.seed}" * (not self.entrant.is_baseline)

    @cached_property
    def recipe(self) -> str:
        """All but the seed that decides the score. It leaves names out, so that moving a model loses nothing."""
        settings = {}
        if traits := self.entrant.traits:
            settings = asdict(resolve_settings(traits, self.trial.task.settings_tables, self.trial.changes_for(traits)))
        # An unset setting is left out, so that adding one makes no stored result stale.
        chosen = {name: value for name, value in settings.items() if value is not None}
        return short_digest([self.entrant.fingerprint, self.trial.basis, chosen])

    @property
    def key(self) -> str:
        return short_digest([self.recipe, self.seed])

    def run(self, advance: Advance) -> dict[str, Any]:
        task, split = self.trial.task, self.trial.split
        result, predictions = self._run_model(advance) if self.entrant.traits else self._run_baseline()
        return {
            "model_fingerprint": self.entrant.fingerprint,
            "baseline": self.entrant.is_baseline,
            "recipe": self.recipe,
            "task": task.name,
            "task_version": task.spec.version,
            "kind": task.kind.name,
            "headline": task.spec.headline,
            "split": split,
            "subset": self.trial.subset,
            "data": self.trial.data,
            "seed": self.seed,
            **result,
            "tallies": task.kind.tallies(task.spec.headline, task.splits[split], predictions),
        }

    def fine_tuned(self) -> "Runner":
        """The model alone, for those who score it in their own way."""
        return self._fine_tune(self.trial.task.sliced({self.trial.split: 1}), lambda amount=1, note="": None).runner

    def _run_model(self, advance: Advance) -> tuple[dict[str, Any], list[Prediction]]:
        outcome = self._fine_tune(self.trial.task, advance)
        return outcome.result, outcome.predictions

    def _fine_tune(self, task: Task, advance: Advance) -> "Outcome":
        from chinese_electra.tasks.experiment import Experiment  # a process that only runs baselines needs no torch

        assert self.entrant.traits
        changes = self.trial.changes_for(self.entrant.traits)
        return Experiment(self.entrant.source, task, self.trial.split, self.seed, changes).run(advance)

    def _run_baseline(self) -> tuple[dict[str, Any], list[Prediction]]:
        started, started_cpu = time.monotonic(), time.process_time()
        predictions, settings = run_baseline(self.entrant.source, self.trial.task, self.trial.split)
        return {
            **assess(self.trial.task, self.trial.split, predictions),
            "settings": settings,
            "seconds": round(time.monotonic() - started, 2),
            "cpu_seconds": round(time.process_time() - started_cpu, 2),
            "hardware": cpu_name(),
            "code": code_version(),
        }, predictions
