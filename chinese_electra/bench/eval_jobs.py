"""What `bench` runs: an evaluation job is one model on one task with one seed, and a suite lists the tasks."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chinese_electra.common.errors import UserError, require_positive
from chinese_electra.common.log import Advance
from chinese_electra.common.machine import code_version, cpu_name
from chinese_electra.common.paths import find_yaml, shipped_files
from chinese_electra.common.resolver import FINETUNE_DEFAULTS_FILE
from chinese_electra.common.schema import build, read_yaml
from chinese_electra.common.storage import short_digest
from chinese_electra.tasks.baselines import run_baseline
from chinese_electra.tasks.catalog import NO_DEFAULTS, CheckpointDefaults, Task, load_task, missing_data
from chinese_electra.tasks.evaluation import assess
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.settings import (
    ModelTraits,
    SettingsTable,
    check_settings_table,
    resolve_settings,
    settings_from,
)
from chinese_electra.tasks.subsets import TUNE, with_short_passages, with_split, without_leaks
from chinese_electra.tasks.task_file import SHIPPED_FOLDER

if TYPE_CHECKING:
    from chinese_electra.finetuning.runner import ModelRunner
    from chinese_electra.finetuning.training import ExperimentResult

# --- A cell is one model on one task with one seed: the unit that is run, stored and resumed.


@dataclass(frozen=True)
class ModelRef:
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
class TaskConfig:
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

    def defaults_for(self, model_ref: ModelRef) -> CheckpointDefaults:
        """Settings tuned for one model would favour it, so they count only where every model had the same search."""
        if self.search is None:
            return NO_DEFAULTS
        if model_ref.defaults.search != self.search:
            raise UserError(
                f"{self.task.name} compares models at their own settings from the search {self.search!r}, and "
                f"{model_ref.name} has none from it. Put them in its {FINETUNE_DEFAULTS_FILE}, or remove `search` from "
                "the suite."
            )
        return model_ref.defaults

    def changes_for(self, traits: ModelTraits) -> dict[str, Any]:
        by_model = {key: value for group in traits.groups for key, value in self.settings_for.get(group, {}).items()}
        return {**self.settings, **by_model, **self.changes}


@dataclass(frozen=True)
class EvalJob:
    model_ref: ModelRef
    task_config: TaskConfig
    seed: int

    def __str__(self) -> str:
        return f"{self.model_ref.name} on {self.task_config.task.name}" + f", seed {self.seed}" * (
            not self.model_ref.is_baseline
        )

    @cached_property
    def config_hash(self) -> str:
        """All but the seed that decides the score. It leaves names out, so that moving a model loses nothing."""
        settings = {}
        if traits := self.model_ref.traits:
            tables = self.task_config.task.settings_tables(self.task_config.defaults_for(self.model_ref))
            settings = asdict(resolve_settings(traits, tables, self.task_config.changes_for(traits)))
        # An unset setting is left out, so that adding one makes no stored result stale.
        unset = {"fewest_steps": 0, "fewest_steps_to_group": 100, "bias_correction": True}
        unset |= {"cudnn_attention": False, "unshare_layers": False}
        chosen = {name: value for name, value in settings.items() if value not in (None, unset.get(name))}
        return short_digest([self.model_ref.fingerprint, self.task_config.basis, chosen])

    @property
    def key(self) -> str:
        return short_digest([self.config_hash, self.seed])

    def run(self, advance: Advance) -> dict[str, Any]:
        task, split = self.task_config.task, self.task_config.split
        result, predictions = self._run_model(advance) if self.model_ref.traits else self._run_baseline()
        return {
            "model_fingerprint": self.model_ref.fingerprint,
            "baseline": self.model_ref.is_baseline,
            "recipe": self.config_hash,
            "task": task.name,
            "task_version": task.spec.version,
            "kind": task.kind.name,
            "headline": task.spec.headline,
            "split": split,
            "subset": self.task_config.subset,
            "data": self.task_config.data,
            "seed": self.seed,
            **result,
            "tallies": task.kind.metric_stats(task.spec.headline, task.splits[split], predictions),
        }

    def fine_tuned(self) -> "ModelRunner":
        """The model alone, for those who score it in their own way."""
        return self._fine_tune(
            self.task_config.task.sliced({self.task_config.split: 1}), lambda amount=1, note="": None
        ).runner

    def _run_model(self, advance: Advance) -> tuple[dict[str, Any], list[Prediction]]:
        outcome = self._fine_tune(self.task_config.task, advance)
        return outcome.result, outcome.predictions

    def _fine_tune(self, task: Task, advance: Advance) -> "ExperimentResult":
        from chinese_electra.finetuning.training import Experiment  # a process that only runs baselines needs no torch

        assert self.model_ref.traits
        changes, defaults = (
            self.task_config.changes_for(self.model_ref.traits),
            self.task_config.defaults_for(self.model_ref),
        )
        return Experiment(self.model_ref.source, task, self.task_config.split, self.seed, changes, defaults).run(
            advance
        )

    def _run_baseline(self) -> tuple[dict[str, Any], list[Prediction]]:
        started, started_cpu = time.monotonic(), time.process_time()
        predictions, settings = run_baseline(self.model_ref.source, self.task_config.task, self.task_config.split)
        return {
            **assess(self.task_config.task, self.task_config.split, predictions),
            "settings": settings,
            "seconds": round(time.monotonic() - started, 2),
            "cpu_seconds": round(time.process_time() - started_cpu, 2),
            "hardware": cpu_name(),
            "code": code_version(),
        }, predictions


# --- Suites: named lists of tasks, each with the sample and settings that every model gets.


@dataclass(frozen=True, kw_only=True)
class SuiteTask:
    task: str
    """A shipped task's name, or a YAML file relative to the suite's."""
    metric: str | None = None
    report: str | None = None
    """This and `metric` replace the task's own."""
    rows: dict[str, int] = field(default_factory=dict)
    leak_free: bool = False
    passage_characters: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """For every model."""
    settings_for: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For a size, or a family and size, as in a task's own settings."""
    search: str | None = None
    """Run each model at the defaults that it carries. Every model must have them from the search of this name."""

    @property
    def name(self) -> str:
        return Path(self.task).stem

    def __post_init__(self) -> None:
        require_positive("passage_characters", self.passage_characters)
        settings_from(self.settings, f"the settings of {self.task}")
        check_settings_table(self.settings_for, f"settings_for of {self.task}")


@dataclass(frozen=True, kw_only=True)
class Suite:
    tasks: list[SuiteTask]
    description: str = ""
    description_zh: str = ""
    seeds: int = 3
    lacks: list[str] = field(default_factory=list)
    """Tasks of the official suite of this name that are not here. Its results are then marked as partial."""

    def __post_init__(self) -> None:
        names = [entry.name for entry in self.tasks]
        if not names or len(set(names)) < len(names):
            raise UserError(f"tasks should list one task or more, each once; found {names}.")


def load_suite(name: str | Path) -> tuple[Path, Suite]:
    path = find_yaml("suite", "benchmarks/suites", name)
    return path, build(Suite, read_yaml(path), path)


def task_location(suite_path: Path, entry: SuiteTask) -> str | Path:
    return suite_path.parent / entry.task if Path(entry.task).suffix else entry.task


def missing_suite_data(suite: str | Path) -> list[str]:
    """For each task whose files are not on disk yet, where to get them. Reads and downloads nothing."""
    path, loaded = load_suite(suite)
    return [problem for entry in loaded.tasks if (problem := missing_data(task_location(path, entry)))]


def load_task_configs(
    suite_path: Path, entries: Sequence[SuiteTask], split: str | None, changes: Mapping[str, Any], task_flag: str = ""
) -> list[TaskConfig]:
    """Every task that cannot be had is named at once, so that one trip fetches them all.

    `task_flag` is how the caller's user can choose tasks, if they can.
    """
    task_configs, problems = [], []
    for entry in entries:
        try:
            task_configs.append(_load_trial(suite_path, entry, split, changes))
        except UserError as error:
            problems.append(str(error))
    if problems:
        others = " ".join(f"{task_flag} {task_config.task.name}" for task_config in task_configs if task_flag)
        raise UserError("\n".join([*problems, *([f"To run only the rest, add {others}."] if others else [])]))
    return task_configs


def _load_trial(suite_path: Path, entry: SuiteTask, split: str | None, changes: Mapping[str, Any]) -> TaskConfig:
    whole = load_task(task_location(suite_path, entry))
    spec = replace(whole.spec, metric=entry.metric or whole.spec.metric, report=entry.report or whole.spec.report)
    whole = replace(whole, spec=spec)
    task, scored = with_split(whole, split)
    if entry.leak_free:
        task = without_leaks(task)
    if entry.passage_characters:
        task = with_short_passages(task, entry.passage_characters)
    rows = entry.rows
    if scored == TUNE:  # as large as the split that it stands in for
        sizes = {"train": rows.get("train"), TUNE: rows.get(whole.spec.report)}
        rows = {name: count for name, count in sizes.items() if count}
    task = task.sliced(rows)
    is_whole = all(task.splits[name] == whole.splits.get(name) for name in ("train", scored))
    # Published figures go by a task's name, which a user's own file may share.
    is_namesake = entry.task != entry.name and entry.name in shipped_files(SHIPPED_FOLDER)
    is_other_copy = any(len(whole.splits.get(name, ())) != count for name, count in whole.spec.rows.items())
    subset = whole.spec.reduced or is_namesake or is_other_copy or not is_whole
    return TaskConfig(task, scored, entry.settings, entry.settings_for, changes, subset, entry.search)
