"""What `bench` runs. A suite lists tasks, and an evaluation job is one model on one of them with one seed."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from chinese_electra.bench.hub_models import TEACHERS, hub_name
from chinese_electra.bench.workers import stored_weight_bytes
from chinese_electra.common.errors import UserError, require_positive
from chinese_electra.common.log import Advance
from chinese_electra.common.machine import code_version, cpu_name
from chinese_electra.common.paths import find_yaml, shipped_files
from chinese_electra.common.resolver import FINETUNE_DEFAULTS_FILE, locate_model
from chinese_electra.common.schema import build, read_yaml
from chinese_electra.common.storage import short_digest
from chinese_electra.finetuning.model_folder import load_defaults
from chinese_electra.tasks.baselines import run_baseline
from chinese_electra.tasks.catalog import NO_DEFAULTS, CheckpointDefaults, Task, load_task, missing_data
from chinese_electra.tasks.evaluation import assess
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.settings import (
    ModelTraits,
    SettingsTable,
    check_settings_table,
    non_default,
    resolve_settings,
    settings_from,
)
from chinese_electra.tasks.subsets import TUNE, with_short_passages, with_split, without_leaks
from chinese_electra.tasks.task_file import SHIPPED_FOLDER, TaskFile

if TYPE_CHECKING:
    from chinese_electra.finetuning.runner import ModelRunner
    from chinese_electra.finetuning.training import ExperimentResult

_SHIPPED_SUITES = "benchmarks/suites"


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

    @property
    def weight_bytes(self) -> int:
        return 0 if self.is_baseline else stored_weight_bytes(self.source)


def resolve_model_ref(name: str, model: str | Path) -> ModelRef:
    source, fingerprint = locate_model(model)
    from chinese_electra.finetuning import loading  # baselines alone need no torch

    config = loading.load_config(source)
    loading.load_tokenizer(source, config)  # so that a model without one is refused before any work
    return ModelRef(name, source, fingerprint, loading.model_traits(config), load_defaults(source))


@dataclass(frozen=True)
class TaskConfig:
    """A task with the sample, split and settings that every model gets."""

    task: Task
    split: str
    settings: Mapping[str, Any]
    settings_for: SettingsTable
    changes: Mapping[str, Any]
    """The user's settings, which override the suite's `settings` and `settings_for`."""
    subset: bool = False
    search: str | None = None
    """If set, each model runs with the defaults that it carries from this hyperparameter search."""

    @cached_property
    def data(self) -> dict[str, Any]:
        return self.task.describe(*self.task.splits)

    @cached_property
    def basis(self) -> str:
        """A hash of what affects every model's score: the examples, the metric and the settings common to all."""
        spec, data = self.task.spec, [self.data["train"], self.data[self.split]]
        return short_digest([data, self.split, spec.version, spec.headline, {**self.settings, **self.changes}])

    @cached_property
    def conditions(self) -> str:
        """What two models' scores must share to be compared: `basis`, and the rules that gave each its settings."""
        rules = [self.task.spec.settings, self.settings_for, *([self.search] if self.search else [])]
        return short_digest([self.basis, *rules, *self.task.adapted_tables])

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


def result_key(config_hash: str, seed: int) -> str:
    return short_digest([config_hash, seed])


@dataclass(frozen=True)
class EvalJob:
    """The unit that is run, stored and resumed. Its result is one cell of the leaderboard's grid."""

    model_ref: ModelRef
    task_config: TaskConfig
    seed: int

    def __str__(self) -> str:
        name = f"{self.model_ref.name} on {self.task_config.task.name}"
        return name if self.model_ref.is_baseline else f"{name}, seed {self.seed}"

    @property
    def weight_bytes(self) -> int:
        return self.model_ref.weight_bytes

    @cached_property
    def settings(self) -> dict[str, Any]:
        model, config = self.model_ref, self.task_config
        if model.traits is None:
            return config.task.adapted_settings  # these decide which baseline is fitted
        tables = config.task.settings_tables(config.defaults_for(model))
        return asdict(resolve_settings(model.traits, tables, config.changes_for(model.traits)))

    @cached_property
    def config_hash(self) -> str:
        """Everything but the seed that decides the score. It holds no name, so moving a model loses nothing."""
        return short_digest([self.model_ref.fingerprint, self.task_config.basis, non_default(self.settings)])

    @property
    def key(self) -> str:
        return result_key(self.config_hash, self.seed)

    def run(self, advance: Advance) -> dict[str, Any]:
        task, split = self.task_config.task, self.task_config.split
        if self.model_ref.is_baseline:
            result, predictions = self._run_baseline()
        else:
            outcome = self._fine_tune(task, advance)
            result, predictions = outcome.result, outcome.predictions
            if teacher := TEACHERS.get(hub_name(self.model_ref.source)):
                result = result | {"published_teacher": teacher}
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
        """The fine-tuned model, for callers that score it themselves."""
        config = self.task_config
        return self._fine_tune(config.task.sliced({config.split: 1}), no_progress).runner

    def _fine_tune(self, task: Task, advance: Advance) -> "ExperimentResult":
        from chinese_electra.finetuning.training import Experiment  # a process that only runs baselines needs no torch

        model, config = self.model_ref, self.task_config
        assert model.traits
        changes, defaults = config.changes_for(model.traits), config.defaults_for(model)
        return Experiment(model.source, task, config.split, self.seed, changes, defaults).run(advance)

    def _run_baseline(self) -> tuple[dict[str, Any], list[Prediction]]:
        task, split = self.task_config.task, self.task_config.split
        started, started_cpu = time.monotonic(), time.process_time()
        predictions, settings = run_baseline(self.model_ref.source, task, split)
        return {
            **assess(task, split, predictions),
            "settings": settings,
            "seconds": round(time.monotonic() - started, 2),
            "cpu_seconds": round(time.process_time() - started_cpu, 2),
            "hardware": cpu_name(),
            "code": code_version(),
        }, predictions


def no_progress(amount: float = 1, note: str = "") -> None:
    """An `Advance` that shows nothing."""


@dataclass(frozen=True, kw_only=True)
class SubmissionFormat:
    """How a leaderboard takes a task's test predictions."""

    files: dict[str, str]
    """The name of each file to write, and its test file under the data folder. One test file is enough."""
    field: str = "label"
    """The part of a prediction that is submitted."""
    form: Literal["lines", "mapping"] = "lines"
    """A line of `{"id": ..., "label": ...}` for each example, or one JSON object from ids to answers."""

    def __post_init__(self) -> None:
        if not self.files or not all(re.fullmatch(r"\w[\w.-]*", name) for name in self.files):
            raise UserError(f"submission.files should map plain file names to test files; found {list(self.files)}.")


@dataclass(frozen=True, kw_only=True)
class SuiteTask:
    task: str
    """A shipped task's name, or a YAML file relative to the suite's."""
    metric: str | None = None
    report: str | None = None
    """This and `metric` replace the task's own."""
    rows: dict[str, int] = field(default_factory=dict)
    """The size of a fixed sample of each split."""
    leak_free: bool = False
    passage_characters: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """For every model."""
    settings_for: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For a size, or a family and size, as in a task's own settings."""
    search: str | None = None
    """Run each model at the defaults that it carries. Every model must have them from the search of this name."""
    submission: SubmissionFormat | None = None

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
        require_positive("seeds", self.seeds)
        if not names or len(set(names)) < len(names):
            raise UserError(f"tasks should list one task or more, each once; found {names}.")


def load_suite(name: str | Path) -> tuple[Path, Suite]:
    """A single task, by its name or its file, is a suite of one. Where both have a name, it means the suite."""
    is_shipped_task = str(name) in shipped_files(SHIPPED_FOLDER).keys() - shipped_files(_SHIPPED_SUITES).keys()
    path = find_yaml("suite", SHIPPED_FOLDER if is_shipped_task else _SHIPPED_SUITES, name)
    values = read_yaml(path)
    if "kind" in values and "tasks" not in values:
        spec = TaskFile.open(path).spec
        entry = SuiteTask(task=path.stem if is_shipped_task else path.name)
        return path, Suite(tasks=[entry], description=spec.description, description_zh=spec.description_zh)
    return path, build(Suite, values, path)


def task_location(suite_path: Path, entry: SuiteTask) -> str | Path:
    return suite_path.parent / entry.task if Path(entry.task).suffix else entry.task


def missing_suite_data(suite: str | Path) -> list[str]:
    """For each task whose files are not on disk yet, where to get them. Reads and downloads nothing."""
    path, loaded = load_suite(suite)
    return [problem for entry in loaded.tasks if (problem := missing_data(task_location(path, entry)))]


def load_task_configs(
    suite_path: Path, entries: Sequence[SuiteTask], split: str | None, changes: Mapping[str, Any], task_flag: str = ""
) -> list[TaskConfig]:
    """One error names every task that cannot be loaded, so that the user can fetch them all at once.

    `task_flag` is the flag with which the caller's user can choose tasks, if there is one.
    """
    configs, problems = [], []
    for entry in entries:
        try:
            configs.append(configure_task(load_task(task_location(suite_path, entry)), entry, split, changes))
        except UserError as error:
            problems.append(str(error))
    if problems and configs and task_flag:
        flags = " ".join(f"{task_flag} {config.task.name}" for config in configs)
        problems.append(f"To run only the rest, add {flags}.")
    if problems:
        raise UserError("\n".join(problems))
    return configs


def configure_task(whole: Task, entry: SuiteTask, split: str | None, changes: Mapping[str, Any]) -> TaskConfig:
    spec = replace(whole.spec, metric=entry.metric or whole.spec.metric, report=entry.report or whole.spec.report)
    task, scored = with_split(replace(whole, spec=spec), split)
    if entry.leak_free:
        task = without_leaks(task)
    if entry.passage_characters:
        task = with_short_passages(task, entry.passage_characters)
    sizes = entry.rows
    if scored == TUNE:  # sampled to the size of the split that it stands in for
        sizes = {name: sizes[like] for name, like in (("train", "train"), (TUNE, spec.report)) if like in sizes}
    task = task.sliced(sizes)

    is_whole = all(task.splits[name] == whole.splits.get(name) for name in ("train", scored))
    # Published scores are matched by a task's name, which a user's own file may share.
    shares_a_name = entry.task != entry.name and entry.name in shipped_files(SHIPPED_FOLDER)
    is_other_copy = any(len(whole.splits.get(name, ())) != count for name, count in spec.rows.items())
    subset = spec.reduced or shares_a_name or is_other_copy or not is_whole
    return TaskConfig(task, scored, entry.settings, entry.settings_for, changes, subset, entry.search)
