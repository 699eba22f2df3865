"""The baselines that need no network: the majority guess, and the one that each kind of task names."""

from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.kinds import KINDS
from chinese_electra.tasks.kinds.base import BaselineResult

BASELINES = ("majority", *sorted({kind.baseline for kind in KINDS.values()}))


def baselines_for(task: Task) -> list[str]:
    return ["majority", task.kind.baseline]


def run_baseline(name: str, task: Task, split: str) -> BaselineResult:
    if name == "majority":
        return task.kind.majority(task.splits["train"], task.splits[split]), {}
    return task.kind.fit_baseline(task, split)
