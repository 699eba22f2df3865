"""A linear SVM, one class against the rest, in memory that does not grow with the number of classes."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from chinese_electra.common.allocator import release_freed_memory

WEIGHTS_AT_ONCE = 8_000_000
_OTHER_CLASSES = -1
_LEAST_GAIN = 1e-3
"""Newton's method stops at a step that lowers the loss by a smaller share than this."""
_MOST_CG_STEPS = 100
_MOST_HALVINGS = 20


def fit_svm(features: Any, targets: Sequence[Any] | np.ndarray, cost: float) -> LinearSVC:
    release_freed_memory()  # liblinear is about to copy the features, which is the baseline's peak
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of convergence, or of many classes
        return LinearSVC(C=cost, dual=True, tol=1e-2, random_state=0).fit(features, targets)


def classify(train: Any, targets: np.ndarray, evaluation: Any, cost: float) -> np.ndarray:
    """`targets` count from 0. Each class is a problem of its own, so they are fitted a few at a time."""
    classes, at_once = targets.max() + 1, max(2, WEIGHTS_AT_ONCE // train.shape[1])
    if classes <= at_once:
        return fit_svm(train, targets, cost).predict(evaluation)
    best, best_margins = np.zeros(evaluation.shape[0], int), np.full(evaluation.shape[0], -np.inf)
    for first in range(0, classes, at_once):
        in_block = (first <= targets) & (targets < first + at_once)
        margins = fit_svm(train, np.where(in_block, targets, _OTHER_CLASSES), cost).decision_function(evaluation)
        margins = margins[:, 1:] if margins.ndim == 2 else margins[:, None]
        is_better = margins.max(axis=1) > best_margins
        best[is_better] = first + margins.argmax(axis=1)[is_better]
        best_margins[is_better] = margins.max(axis=1)[is_better]
    return best


def classify_without_copying(train: Any, targets: np.ndarray, evaluation: Any, cost: float) -> np.ndarray:
    """The same SVMs, by Newton's method on the features as they are. liblinear's copies take 28 bytes for each 8."""
    best, best_margins = np.zeros(evaluation.shape[0], int), np.full(evaluation.shape[0], -np.inf)
    is_binary = targets.max() == 1
    if is_binary:  # the first class's margins are the second's, negated
        best_margins[:] = 0
    for label in range(1 if is_binary else 0, targets.max() + 1):
        margins = _margins(evaluation, _newton_weights(train, np.where(targets == label, 1.0, -1.0), cost))
        best[margins > best_margins] = label
        best_margins = np.maximum(margins, best_margins)
    return best


def _margins(features: Any, weights: np.ndarray) -> np.ndarray:
    """The last weight is the intercept."""
    return features @ weights[:-1].astype(features.dtype) + weights[-1]


def _newton_weights(features: Any, signs: np.ndarray, cost: float) -> np.ndarray:
    """Minimises `LinearSVC`'s objective, the squared hinge loss with a penalised intercept."""
    violating = np.ones(len(signs), bool)

    def back(per_row: np.ndarray) -> np.ndarray:
        return np.append(features.T @ per_row.astype(features.dtype), per_row.sum())

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        shortfalls = np.maximum(1 - signs * _margins(features, weights), 0)
        violating[:] = shortfalls > 0
        return weights @ weights / 2 + cost * shortfalls @ shortfalls, weights - 2 * cost * back(signs * shortfalls)

    def hessian_product(direction: np.ndarray) -> np.ndarray:
        """At the weights that were evaluated last."""
        return direction + 2 * cost * back(violating * _margins(features, direction))

    weights, previous = np.zeros(features.shape[1] + 1), np.inf
    loss, gradient = loss_and_gradient(weights)
    hessian = LinearOperator((len(weights),) * 2, hessian_product, dtype=float)
    while previous - loss > _LEAST_GAIN * loss:
        step, previous = cg(hessian, -gradient, rtol=0.1, maxiter=_MOST_CG_STEPS)[0], loss
        for _ in range(_MOST_HALVINGS):
            loss, gradient = loss_and_gradient(weights + step)
            if loss <= previous:
                weights += step
                break
            step /= 2
    return weights


def merging_private_columns(train: Sequence[sparse.csr_matrix]) -> sparse.csr_matrix:
    """A projection that turns all the columns that only one training row uses into one. `train` is in parts, by rows.

    Most n-grams are such. It keeps every dot product with a training row, and so changes no prediction of an SVM.
    """
    uses = np.zeros(train[0].shape[1], np.int32)
    for part in train:
        np.add.at(uses, part.indices, 1)
    is_shared = uses > 1
    targets = np.where(is_shared, np.cumsum(is_shared, dtype=np.int32) - 1, 0)
    factors, width = is_shared.astype(train[0].dtype), int(is_shared.sum())
    for part in train:
        private = part.copy()
        private.data[is_shared[private.indices]] = 0
        private.eliminate_zeros()
        private = normalize(private, copy=False).tocoo()
        targets[private.col], factors[private.col] = width + private.row, private.data
        width += part.shape[0]
    return sparse.csr_matrix((factors, targets, np.arange(len(uses) + 1)), shape=(len(uses), width))
