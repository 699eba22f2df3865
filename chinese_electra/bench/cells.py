"""A cell is one model on one task with one seed: the unit that is run, stored and resumed."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from chinese_electra.common.digests import short_digest
from chinese_electra.common.errors import UserError
from chinese_electra.common.export_layout import FINETUNE_DEFAULTS_FILE
from chinese_electra.common.machine import code_version, cpu_name
from chinese_electra.common.progress import Advance
from chinese_electra.tasks.assessment import assess
from chinese_electra.tasks.baselines import run_baseline
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.checkpoint_defaults import NO_DEFAULTS, CheckpointDefaults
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
    defaults: CheckpointDefaults = NO_DEFAULTS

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
    search: str | None = None
    """If set, each model runs with the defaults that it carries from this search."""

    @cached_property
    def data(self) -> dict[str, Any]:
        return self.task.describe(*self.task.splits)

    @cached_property
    def conditions(self) -> str:
        """What two models' scores must have in common to be compared: also the rules that gave each its settings."""
        rules = [self.task.spec.settings, self.settings_for, *([self.search] if self.search else [])]
        return short_digest([self.basis, *rules])

    @cached_property
    def basis(self) -> str:
        """The part of `conditions` that bears on every model. A rule for other models makes no cell stale."""
        spec, data = self.task.spec, [self.data["train"], self.data[self.split]]
        return short_digest([data, self.split, spec.version, spec.headline, {**self.settings, **self.changes}])

    def defaults_for(self, entrant: Entrant) -> CheckpointDefaults:
        """Settings tuned for one model would favour it, so they count only where every model had the same search."""
        if self.search is None:
            return NO_DEFAULTS
        if entrant.defaults.search != self.search:
            raise UserError(
                f"{self.task.name} compares models at their own settings from the search {self.search!r}, and "
                f"{entrant.name} has none from it. Put them in its {FINETUNE_DEFAULTS_FILE}, or remove `search` from "
                "the suite."
            )
        return entrant.defaults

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
            tables = self.trial.task.settings_tables(self.trial.defaults_for(self.entrant))
            settings = asdict(resolve_settings(traits, tables, self.trial.changes_for(traits)))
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
        changes, defaults = self.trial.changes_for(self.entrant.traits), self.trial.defaults_for(self.entrant)
        return Experiment(self.entrant.source, task, self.trial.split, self.seed, changes, defaults).run(advance)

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
