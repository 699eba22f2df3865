"""Suites: named lists of tasks, each with the sample and settings that every model gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from chinese_electra.bench.cells import Trial
from chinese_electra.common.errors import UserError, require_positive
from chinese_electra.common.schema import build, override, read_yaml
from chinese_electra.common.shipped import find_yaml, shipped_files
from chinese_electra.tasks.catalog import load_task, missing_data
from chinese_electra.tasks.settings import FinetuneSettings, check_settings_table
from chinese_electra.tasks.sources.spec import SHIPPED_FOLDER
from chinese_electra.tasks.subsets import TUNE, with_short_passages, with_split, without_leaks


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
        override(FinetuneSettings(), self.settings, f"the settings of {self.task}")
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


def load_trials(
    suite_path: Path, entries: Sequence[SuiteTask], split: str | None, changes: Mapping[str, Any], task_flag: str = ""
) -> list[Trial]:
    """Every task that cannot be had is named at once, so that one trip fetches them all.

    `task_flag` is how the caller's user can choose tasks, if they can.
    """
    trials, problems = [], []
    for entry in entries:
        try:
            trials.append(_load_trial(suite_path, entry, split, changes))
        except UserError as error:
            problems.append(str(error))
    if problems:
        others = " ".join(f"{task_flag} {trial.task.name}" for trial in trials if task_flag)
        raise UserError("\n".join([*problems, *([f"To run only the rest, add {others}."] if others else [])]))
    return trials


def _load_trial(suite_path: Path, entry: SuiteTask, split: str | None, changes: Mapping[str, Any]) -> Trial:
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
    return Trial(task, scored, entry.settings, entry.settings_for, changes, subset, entry.search)
