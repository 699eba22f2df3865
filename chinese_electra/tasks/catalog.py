"""Tasks by name, with their examples."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from chinese_electra.common.digests import short_digest_of_list
from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.progress import say
from chinese_electra.corpus.clearance import built_in_key
from chinese_electra.tasks.checkpoint_defaults import CheckpointDefaults
from chinese_electra.tasks.clearance import Origins
from chinese_electra.tasks.kinds import find_kind
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.settings import SettingsTable
from chinese_electra.tasks.sources.fetching import absent, explain_absence, fetch, obstacle
from chinese_electra.tasks.sources.finding import find_split
from chinese_electra.tasks.sources.reading import read_split
from chinese_electra.tasks.sources.spec import BUILT_IN, TaskFile, TaskSpec
from chinese_electra.tasks.splits import hold_out, take
from chinese_electra.text.unsegment import unsegment


@dataclass(frozen=True)
class Task:
    name: str
    spec: TaskSpec
    splits: Mapping[str, list[Any]]
    origins: Mapping[str, Origins] = field(default_factory=dict)
    """By split."""
    near_copies_together: bool = False
    """In the split to tune on. Not for named tasks, whose stored results are matched by that split's checksum."""

    @property
    def kind(self) -> Kind:
        return find_kind(self.spec.kind)

    def settings_tables(self, checkpoint: CheckpointDefaults) -> list[SettingsTable]:
        """Each overrides the one before: the kind's fine-tuning settings, the checkpoint's, and the task's."""
        train = self.splits["train"]
        return [self.kind.defaults_for(train), checkpoint.table(self.kind, train), self.spec.settings]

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

    def describe(self, *splits: str) -> dict[str, Any]:
        return {split: {"rows": len(self.splits[split]), "checksum": _checksum(self.splits[split])} for split in splits}


def _checksum(examples: list[Any]) -> str:
    """Of the examples as read, so that a file saved another way has the same."""
    names = [each.name for each in fields(examples[0]) if each.compare]
    return short_digest_of_list([getattr(example, name) for name in names] for example in examples)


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
        say(
            f"Warning: the {split} split of {task.name} should have {expected:,} labelled examples, and this copy has "
            f"{len(examples):,}. Its scores cannot be compared with others."
        )


def missing_data(name: str | Path) -> str | None:
    """Say what to fetch and where to put it, or None if all of a task is on disk. Reads and downloads none of it."""
    task = TaskFile.open(name)
    if not (splits := absent(task.owners())):
        return None
    return f"{explain_absence(task, splits)} {obstacle(splits) or 'It is downloaded when the task is first run.'}"
