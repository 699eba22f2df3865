"""Fixed changes to a task's splits: one to tune on, one without leaks, one with short passages."""

from dataclasses import replace

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.tasks.catalog import Task
from chinese_electra.text.letters import text_key

TUNE = "tune"


def with_split(task: Task, split: str | None) -> tuple[Task, str]:
    """The task and the split to score. `tune` is dev where test is reported, and else a tenth taken out of train."""
    if split == TUNE:
        train, held_out = task.tuning_splits(task.spec.report)
        origin = task.origins.get("dev" if held_out is task.splits.get("dev") else "train", ())
        return replace(task, splits={"train": train, TUNE: held_out}, origins={TUNE: origin}), TUNE
    require_choice(f"split of {task.name}", split or task.spec.report, [*task.splits, TUNE])
    return task, split or task.spec.report


def without_leaks(task: Task) -> Task:
    """Drop from the other splits each example whose text or passage is in train, whatever its punctuation or width."""

    def key(example: object) -> str:
        return text_key(task.kind.group(example))

    seen = set(map(key, task.splits["train"]))
    splits = {
        split: examples if split == "train" else [example for example in examples if key(example) not in seen]
        for split, examples in task.splits.items()
    }
    return _not_empty(replace(task, splits=splits), "is also in train. Remove leak_free, or give it texts of its own")


def with_short_passages(task: Task, characters: int) -> Task:
    splits = {
        split: [cut for example in examples if (cut := task.kind.with_short_passage(example, characters))]
        for split, examples in task.splits.items()
    }
    return _not_empty(replace(task, splits=splits), "has an answer over half of passage_characters. Raise it")


def _not_empty(task: Task, reason: str) -> Task:
    for split, examples in task.splits.items():
        if not examples:
            raise UserError(f"{task.name}: every example of {split} {reason}.")
    return task
