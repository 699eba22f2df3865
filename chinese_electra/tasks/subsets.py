"""Fixed changes to a task's splits: one to tune on, one without leaks, one with short passages."""

import hashlib
from dataclasses import replace

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.kinds.mrc import Question
from chinese_electra.text.letters import text_key

TUNE = "tune"
_SENTENCE_ENDS = "。！？；!?\n"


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
    if task.kind.predicts != "span":
        raise UserError(f"{task.name}: passage_characters is only for tasks of the kind mrc. Remove it.")
    splits = {
        split: [cut for example in examples if (cut := _cut_round_answer(example, characters))]
        for split, examples in task.splits.items()
    }
    return _not_empty(replace(task, splits=splits), "has an answer over half of passage_characters. Raise it")


def _cut_round_answer(example: Question, characters: int) -> Question | None:
    """Keep the answer's sentence where it fits. Where the cut falls round it is random, or position would tell."""
    if example.span is None or example.span[1] - example.span[0] > characters // 2:
        return None
    passage, (start, end) = example.passage, example.span
    first = max(passage.rfind(mark, 0, start) for mark in _SENTENCE_ENDS) + 1
    stop = min((at + 1 for mark in _SENTENCE_ENDS if (at := passage.find(mark, end - 1)) >= 0), default=len(passage))
    if stop - first <= characters:
        earliest, latest = stop - characters, first
    else:
        earliest, latest = max(end - characters, first), min(start, stop - characters)
    earliest, latest = max(earliest, 0), max(min(latest, len(passage) - characters), 0)
    draw = int.from_bytes(hashlib.sha256(f"{example.question}{start}".encode()).digest()[:8])
    cut = earliest + draw % (latest - earliest + 1)
    return replace(example, passage=passage[cut : cut + characters], span=(start - cut, end - cut))


def _not_empty(task: Task, reason: str) -> Task:
    for split, examples in task.splits.items():
        if not examples:
            raise UserError(f"{task.name}: every example of {split} {reason}.")
    return task
