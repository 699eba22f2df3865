"""A linear SVM, one class against the rest, in memory that does not grow with the number of classes."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from chinese_electra.common.allocator import release_freed_memory

WEIGHTS_AT_ONCE = 8_000_000
_OTHER_CLASSES = -1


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


def merging_private_columns(train: Sequence[sparse.csr_matrix]) -> sparse.csr_matrix:
    """A projection that turns all the columns that only one training row uses into one. `train` is in parts, by rows.

    Most n-grams are such. It keeps every dot product with a training row, and so changes no prediction of an SVM.
    """
    uses = np.zeros(train[0].shape[1], np.int32)
    for part in train:
        np.add.at(uses, part.indices, 1)
    is_shared = uses > 1
    targets = np.where(is_shared, np.cumsum(is_shared, dtype=np.int32) - 1, 0)
    factors, width = is_shared.astype(np.float64), int(is_shared.sum())
    for part in train:
        private = part.copy()
        private.data[is_shared[private.indices]] = 0
        private.eliminate_zeros()
        private = normalize(private, copy=False).tocoo()
        targets[private.col], factors[private.col] = width + private.row, private.data
        width += part.shape[0]
    return sparse.csr_matrix((factors, targets, np.arange(len(uses) + 1)), shape=(len(uses), width))
