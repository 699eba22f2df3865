"""For classes of very unequal size: weights for the loss, decision thresholds, and average precision."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.tasks.label_forms import read_number

_VERY_UNEQUAL = 10
"""The ratio of the commonest class to the rarest."""
_FEWEST_FOR_A_CLASS = 5
"""Beyond the two commonest, a label that is rarer than this is more often a typing error than a class."""
_POWERS = {"none": 0.0, "sqrt": 0.5, "balanced": 1.0}
_CANDIDATES = 101
_SMOOTHING = 3.0
"""In candidates: the standard deviation of the Gaussian that smooths their scores."""
_FEWEST_FOR_OWN_CUTOFF = 20


def are_very_unequal(counts: Iterable[int]) -> bool:
    sizes = sorted(counts, reverse=True)
    sizes = [count for rank, count in enumerate(sizes) if count >= (2 if rank < 2 else _FEWEST_FOR_A_CLASS)]
    return bool(sizes) and sizes[0] >= _VERY_UNEQUAL * sizes[-1]


def weights_by_rule(rule: str, labels: Sequence[str], balanced: np.ndarray) -> np.ndarray:
    """`rule` is the setting `class_weights`, and `balanced` the weights that would make the classes count equally."""
    if "=" not in rule:
        require_choice("class_weights", rule, [*_POWERS, "LABEL=WEIGHT,…"])
        return balanced ** _POWERS[rule]
    weights = dict.fromkeys(labels, 1.0)
    for assignment in rule.replace("，", ",").split(","):
        label, _, number = (part.strip() for part in assignment.rpartition("="))
        require_choice("label in class_weights", label, labels)
        if (weight := read_number(number)) is None or weight <= 0:
            raise UserError(f"class_weights: the weight of {label!r} should be a number above 0; found {number!r}.")
        weights[label] = weight
    return np.array(list(weights.values()))


def average_precision(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The area under the precision-recall curve, from 0 to 100. Examples with equal scores are taken together."""
    order = np.argsort(-scores, kind="stable")
    last_of_ties = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits = np.cumsum(is_positive[order])[last_of_ties]
    return float(100 * np.diff(hits, prepend=0) @ (hits / (last_of_ties + 1)) / hits[-1])


def best_offsets(scores: np.ndarray, truth: np.ndarray, train_counts: np.ndarray) -> np.ndarray:
    """What to add to each class's score so that the highest has the best macro F1. The arrays are (examples, classes).

    The offsets are proportional to the classes' negative log frequencies, so that one number is fitted however many
    classes there are. With two classes, that covers every threshold.
    """
    rarity = np.log(train_counts.max() / train_counts.clip(min=1))
    direction = rarity / rarity.max() if rarity.any() else np.eye(len(rarity))[-1]
    # The search covers the sizes at which the rarest class overtakes the commonest. A model that has learnt little
    # has them all close together. Other classes may need less.
    gaps = scores[:, direction.argmin()] - scores[:, direction.argmax()]
    low = gaps.min() if len(direction) == 2 else min(gaps.min(), 0)
    return _best_on_a_line(lambda size: macro_f1(scores + size * direction, truth), low, gaps.max()) * direction


def macro_f1(scores: np.ndarray, truth: np.ndarray) -> float:
    """Of predicting each example's highest-scoring class."""
    return _f1_scores(scores.argmax(1)[:, None] == np.arange(scores.shape[1]), truth)[1]


def best_cutoffs(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each of several labels, the score above which it applies. The arrays are (examples, labels).

    The labels share the cutoff with the best mean of micro and macro F1, except those with enough positive examples
    to choose their own.
    """

    def best(scores: np.ndarray, truth: np.ndarray) -> float:
        return _best_on_a_line(lambda cutoff: sum(_f1_scores(scores > cutoff, truth)), scores.min(), scores.max())

    cutoffs = np.full(scores.shape[1], best(scores, truth))
    for label in np.flatnonzero(truth.sum(0) >= _FEWEST_FOR_OWN_CUTOFF):
        cutoffs[label] = best(scores[:, [label]], truth[:, [label]])
    return cutoffs


def _f1_scores(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Micro and macro."""
    hits, sizes = 2 * (predicted & truth).sum(0), predicted.sum(0) + truth.sum(0)
    return hits.sum() / max(sizes.sum(), 1), (hits / sizes.clip(min=1)).sum() / max(np.count_nonzero(sizes), 1)


def _best_on_a_line(quality: Callable[[float], float], low: float, high: float) -> float:
    """With few rare examples, `quality` is a noisy staircase. Smoothing it finds the middle of its best stretch."""
    candidates, steps = np.linspace(low, high, _CANDIDATES), np.arange(_CANDIDATES)
    kernel = np.exp(-0.5 * ((steps[:, None] - steps) / _SMOOTHING) ** 2)
    smoothed = kernel @ [quality(candidate) for candidate in candidates] / kernel.sum(1)
    best = candidates[smoothed >= smoothed.max() - 1e-9]
    return float(best[len(best) // 2])
