"""Tasks by name: their examples, the settings that a checkpoint has for them, and the state of their data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import tee
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.log import logger
from chinese_electra.common.paths import one_or_many, shipped_files
from chinese_electra.common.schema import build
from chinese_electra.common.storage import short_digest_of_list
from chinese_electra.corpus.clearance import built_in_key, file_key
from chinese_electra.readers.columns import Columns
from chinese_electra.tasks.downloads import absent, explain_absence, fetch, obstacle, routes
from chinese_electra.tasks.kinds import KINDS, find_kind
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.settings import SettingsTable, settings_from
from chinese_electra.tasks.task_data import find_split, hold_out, open_unlabelled, read_split, reshaped, take
from chinese_electra.tasks.task_file import BUILT_IN, SHIPPED_FOLDER, TaskFile, TaskSpec
from chinese_electra.text.letters import unsegment

Origins = Sequence[Path | str]
"""The files that a split was read from, or the key of a built-in one."""


@dataclass(frozen=True)
class CheckpointDefaults:
    """The fine-tuning settings that a checkpoint carries for itself, in finetune_defaults.yaml."""

    search: str | None = None
    """Names the search that chose them. A suite that gives this name uses them, and takes no model without it."""
    sections: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Settings under `all`, and overriding those, under each kind's own sections."""

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: str) -> "CheckpointDefaults":
        sections = {name: settings for name, settings in values.items() if name != "search"}
        return build(cls, {"search": values.get("search"), "sections": sections}, origin)

    def __post_init__(self) -> None:
        known = ["search", "all", *(section for kind in KINDS.values() for section in kind.sections)]
        for name, settings in self.sections.items():
            require_choice("key", name, known)
            settings_from(settings, name)

    def table(self, kind: Kind, examples: list[Any]) -> SettingsTable:
        return {"all": self.sections.get("all", {}) | self.sections.get(kind.section_for(examples), {})}


NO_DEFAULTS = CheckpointDefaults()


@dataclass(frozen=True)
class Task:
    name: str
    spec: TaskSpec
    splits: Mapping[str, list[Any]]
    origins: Mapping[str, Origins] = field(default_factory=dict)
    """By split."""
    near_copies_together: bool = False
    """Whether held-out data is split by `near_copy_key`. Named tasks' stored results rest on a split without it."""
    notes: Sequence[str] = ()
    """How else a user's file might have been read."""

    @property
    def kind(self) -> Kind:
        return find_kind(self.spec.kind)

    @property
    def adapted_settings(self) -> dict[str, Any]:
        """What the kind changes for these training examples. It also decides which baseline the kind fits."""
        return self.kind.adapted_settings(self.splits["train"], self.spec.headline) if self.spec.adapt_to_data else {}

    @property
    def adapted_tables(self) -> list[SettingsTable]:
        """Every default that depends on these training examples and that `adapt_to_data` can turn off."""
        if not self.spec.adapt_to_data:
            return []
        learning_rates, others = self.kind.adapted_learning_rates(self.splits["train"]), self.adapted_settings
        return [table for table in (learning_rates, others and {"all": others}) if table]

    def settings_tables(self, checkpoint: CheckpointDefaults) -> list[SettingsTable]:
        """Each overrides the one before: the kind's fine-tuning settings, the checkpoint's, and the task's."""
        kind, train = self.kind, self.splits["train"]
        return [kind.defaults_for(train), *self.adapted_tables, checkpoint.table(kind, train), self.spec.settings]

    def sliced(self, rows: Mapping[str, int]) -> "Task":
        for split, count in rows.items():
            require_choice(f"split of {self.name}", split, self.splits)
            if count < 1:
                raise UserError(f"The number of {split} rows should be 1 or more; found {count}.")
        splits = {split: take(found, rows[split]) if split in rows else found for split, found in self.splits.items()}
        return replace(self, splits=splits)

    def tuning_splits(self, reported: str) -> tuple[list[Any], list[Any]]:
        """Examples to fit on and to choose settings by. Never the split that is reported."""
        if reported != "dev" and "dev" in self.splits and self.spec.choose_on_dev:
            return self.splits["train"], self.splits["dev"]
        return hold_out(self.kind, self.splits["train"], self.name, near_copies=self.near_copies_together)

    def read_unlabelled(self, path: Path, encoding: str | None = None) -> list[tuple[Any, Any]]:
        """A file of this task's inputs, as (id, example). An id keeps its type; without one, it is the row's index."""
        file, columns = open_unlabelled(path, self.kind, self.spec.columns, Columns(), encoding)
        filled = file.narrowed_to(record for record in file if not record.is_blank)
        records, to_read = tee(reshaped(filled, self.spec, columns))
        examples = self.kind.read(file.narrowed_to(to_read), columns)
        return [
            (record.fields.get(record.key_name or "idx", index), example)
            for index, (record, example) in enumerate(zip(records, examples, strict=True))
        ]

    def describe(self, *splits: str) -> dict[str, Any]:
        return {split: describe_examples(self.splits[split]) for split in splits}


def describe_examples(examples: list[Any]) -> dict[str, Any]:
    """The checksum is of the examples as read, so a file that is saved in another format has the same."""
    names = [each.name for each in fields(examples[0]) if each.compare]
    checksum = short_digest_of_list([getattr(example, name) for name in names] for example in examples)
    return {"rows": len(examples), "checksum": checksum}


def load_task(name: str | Path) -> Task:
    """A shipped task by name, or a YAML file of the same form. What is not on disk is downloaded first."""
    task = TaskFile.open(name)
    fetch(task)
    spec, splits, columns = task.spec, {}, task.spec.columns
    origins: dict[str, Origins] = {}
    for split, owner in task.owners().items():
        if owner.spec.built_in:
            origins[split] = [built_in_key(owner.spec.built_in, split)]
            splits[split] = BUILT_IN[owner.spec.built_in](split)
        else:
            found = find_split(owner, split, verify=True)
            assert found
            origins[split] = found.paths
            splits[split], columns = read_split(owner.spec, found)
        if split in owner.spec.segmented:
            splits[split] = [
                replace(each, text=unsegment(each.text), pair=each.pair and unsegment(each.pair))
                for each in splits[split]
            ]
        _check_split(task, owner, split, splits[split])
    return Task(task.name, replace(spec, columns=columns), splits, origins)


def _check_split(task: TaskFile, owner: TaskFile, split: str, examples: list[Any]) -> None:
    if owner is not task and task.spec.labels:
        found = find_kind(task.spec.kind).label_counts(examples)
        if unknown := [label for label in found if label not in task.spec.labels]:
            raise UserError(
                f"{task.path}: the {split} split of {owner.name} has the label {unknown[0]!r}, which is not in "
                "`labels`. Add it there, or take the split from another task."
            )
    expected = task.spec.rows.get(split, owner.spec.rows.get(split))
    if expected is not None and len(examples) != expected:
        logger.warning(
            f"the {split} split of {task.name} should have {expected:,} labelled examples, and this copy has "
            f"{len(examples):,}. Its scores cannot be compared with others."
        )


def missing_data(name: str | Path) -> str | None:
    """Say what to fetch and where to put it, or None if all of a task is on disk. Reads and downloads none of it."""
    task = TaskFile.open(name)
    if not (splits := absent(task.owners())):
        return None
    return f"{explain_absence(task, splits)} {obstacle(splits) or 'It is downloaded when the task is first run.'}"


def is_cleared(origins: Origins, cleared_of: Mapping[str, str] | Sequence[str] | None) -> bool:
    """Whether a split's text was removed from a pretraining corpus.

    `cleared_of` is the corpus's record of that, or the keys of it that a model's config holds.
    """
    if not origins or not cleared_of:
        return False
    return all(
        origin in cleared_of if isinstance(origin, str) else origin.is_file() and file_key(origin) in cleared_of
        for origin in origins
    )


def is_marked(result: Mapping[str, Any]) -> bool:
    """For a result of `finetune` or `bench`: one of our models, on a split that it may have seen in pretraining.

    A model or result without a record is marked too, since nothing shows that it was cleared.
    """
    return result.get("pretraining") is not None and not result.get("cleared")


def list_tasks(names: str | Path | Sequence[str | Path] = (), *, download: bool = False) -> list[dict[str, Any]]:
    """Describe the named tasks, or all that are shipped.

    `data` is `present`, `downloadable` or `manual`, and `problem` says what to do unless it is `present`. `download`
    first fetches what is absent; a task that cannot be fetched keeps the reason in `problem`, and stops no other.
    """
    names = one_or_many(names) or list(shipped_files(SHIPPED_FOLDER))
    tasks = [TaskFile.open(name) for name in names]
    failures = [_failure_to_fetch(task) if download else None for task in tasks]
    return [_describe(task, failure) for task, failure in zip(tasks, failures, strict=True)]


def _failure_to_fetch(task: TaskFile) -> str | None:
    try:
        fetch(task)
    except UserError as error:
        return str(error)
    return None


def _describe(task: TaskFile, failure: str | None) -> dict[str, Any]:
    spec, owners = task.spec, task.owners()
    wanted = absent(owners, verify=True)
    can_download = all(routes(owner, split) for split, owner in wanted.items())
    found = {split: find_split(owner, split, verify=True) for split, owner in owners.items()}
    return {
        "name": task.name,
        "kind": spec.kind,
        "description": spec.description,
        "description_zh": spec.description_zh,
        "version": spec.version,
        "reduced": spec.reduced,
        "rows": {split: spec.rows.get(split, owner.spec.rows.get(split)) for split, owner in owners.items()},
        "report": spec.report,
        "metric": spec.headline,
        "source": spec.source,
        "licence": spec.licence,
        "credit": spec.credit,
        "data": "present" if not wanted else "downloadable" if can_download else "manual",
        "files": {split: [str(path) for path in place.paths] for split, place in found.items() if place},
        "problem": (failure or missing_data(task.path) or "A download is damaged.") if wanted else None,
    }
