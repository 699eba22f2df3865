"""An arm's score and its error. A seed is one pretraining run, so its tasks' scores rise and fall together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, variance

import numpy as np

from chinese_electra.bench.comparison import DRAWS, Difference, Estimate, average, compare, estimate_task
from chinese_electra.studies.store import Findings, Replicate

# Of the pairs that a guess without context ranks wrongly. Against chance, that asks for an AUC of 70.
_MOST_OF_MISRANKED = 0.6
# Some chosen tokens stay visible. Copying those and guessing the rest by frequency already gives 0.88.
_MOST_OF_FREQUENCY_GUESS = 0.8
# The same margin over a guess that does copy: 0.8 of 0.88.
_MOST_OF_COPYING_GUESS = 0.9
_ZERO = Estimate(0.0, np.zeros(DRAWS), (), one_seed=False)


@dataclass(frozen=True, eq=False)
class ArmEstimate:
    """An `Estimate` whose seeds' noise waits for `weighted_sum`, since it depends on what the arm is set against."""

    mean: float
    deviations: np.ndarray
    one_seed: bool
    by_origin: Mapping[str, float]
    """The value of each seed, by `Replicate.origin`."""


def task_score(replicate: Replicate, task: str) -> float:
    cell = replicate.cells[task]
    return cell["metrics"][cell["headline"]]


def mean_score(replicate: Replicate, tasks: Sequence[str] = ()) -> float:
    return fmean(task_score(replicate, task) for task in tasks or replicate.cells)


def arm_estimates(findings: Findings, tasks: Sequence[str] = ()) -> dict[str, ArmEstimate]:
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
        scores = {each.origin: mean_score(each, tasks) for each in found}
        estimates[arm] = ArmEstimate(estimate.mean, estimate.deviations, estimate.one_seed, scores)
    return estimates


def sample_estimate(by_origin: Mapping[str, float]) -> ArmEstimate:
    """For a figure that has no scored sample to draw from again."""
    return ArmEstimate(fmean(by_origin.values()), _ZERO.deviations, len(by_origin) == 1, by_origin)


def weighted_sum(terms: Sequence[tuple[float, ArmEstimate]]) -> Difference:
    """Terms that come from the same pretraining runs are paired: summed run by run, before their variance is taken."""
    sums: dict[frozenset[str], dict[str, float]] = {}
    for weight, term in terms:
        paired = sums.setdefault(frozenset(term.by_origin), dict.fromkeys(term.by_origin, 0.0))
        for origin, value in term.by_origin.items():
            paired[origin] += weight * value
    total = Estimate(
        sum(weight * term.mean for weight, term in terms),
        np.sum([weight * term.deviations for weight, term in terms], axis=0),
        # All of the seeds' variance, though the resampling already holds a little of it.
        tuple((variance(runs.values()) / len(runs), len(runs) - 1) for runs in sums.values() if len(runs) > 1),
        any(term.one_seed for _, term in terms),
    )
    return compare(total, _ZERO)


def failed_to_learn(replicates: Sequence[Replicate]) -> bool:
    """One seed is enough. A model of which nothing tells has not failed."""
    return any(has_learnt(each) is False for each in replicates)


def has_learnt(replicate: Replicate) -> bool | None:
    """Whether pretraining clearly beat a guess that ignores the context, on held-out text. None if nothing tells."""
    heldout = replicate.run["heldout"] if replicate.run and replicate.run["cost"]["tokens"] else {}
    if "auc" in heldout:
        return 100 - heldout["auc"] <= _MOST_OF_MISRANKED * (100 - max(50, heldout.get("rarity_guess_auc", 50)))
    if "copying_guess_loss" in heldout:
        return heldout["all_tokens_loss"] <= _MOST_OF_COPYING_GUESS * heldout["copying_guess_loss"]
    if "mlm_loss" in heldout:
        return heldout["mlm_loss"] <= _MOST_OF_FREQUENCY_GUESS * heldout["frequency_guess_loss"]
    return None
