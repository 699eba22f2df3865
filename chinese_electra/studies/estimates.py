"""An arm's score and its error. A seed is one pretraining run, so its tasks' scores rise and fall together."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, variance

from chinese_electra.bench.comparison import Estimate, average, estimate_task
from chinese_electra.studies.store import Findings, Replicate

# Of the pairs that a guess without context ranks wrongly. Against chance, that asks for an AUC of 70.
_MOST_OF_MISRANKED = 0.6
# Some chosen tokens stay visible. Copying those and guessing the rest by frequency already gives 0.88.
_MOST_OF_FREQUENCY_GUESS = 0.8


def task_score(replicate: Replicate, task: str) -> float:
    cell = replicate.cells[task]
    return cell["metrics"][cell["headline"]]


def mean_score(replicate: Replicate, tasks: Sequence[str] = ()) -> float:
    return fmean(task_score(replicate, task) for task in tasks or replicate.cells)


def arm_estimates(findings: Findings, tasks: Sequence[str] = ()) -> dict[str, Estimate]:
    """Of the mean over `tasks`, or over all."""
    tasks = tasks or findings.listing["tasks"]
    if not (tasks and findings.arms):
        return {}
    by_task = [
        estimate_task({arm: [each.cells[task] for each in found] for arm, found in findings.arms.items()})
        for task in tasks
    ]
    estimates = {}
    for arm, found in findings.arms.items():
        estimate = average([each[arm] for each in by_task])
        if len(found) > 1:  # all of the seeds' variance, though the resampling already holds a little of it
            noise = variance(mean_score(each, tasks) for each in found) / len(found)
            estimate = replace(estimate, seed_noise=((noise, len(found) - 1),))
        estimates[arm] = estimate
    return estimates


def has_learnt(replicate: Replicate) -> bool | None:
    """Whether pretraining clearly beat a guess that ignores the context, on held-out text. None if nothing tells."""
    heldout = replicate.run["heldout"] if replicate.run and replicate.run["cost"]["tokens"] else {}
    if "auc" in heldout:
        return 100 - heldout["auc"] <= _MOST_OF_MISRANKED * (100 - max(50, heldout.get("rarity_guess_auc", 50)))
    if "mlm_loss" in heldout:
        return heldout["mlm_loss"] <= _MOST_OF_FREQUENCY_GUESS * heldout["frequency_guess_loss"]
    return None
