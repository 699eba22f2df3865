"""Character n-gram features and linear SVMs that give scikit-learn's results in far less memory."""

import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from chinese_electra.common.machine import release_freed_memory
from chinese_electra.tasks.features import chunks

_LONGEST = 3
_BITS = 21
"""For one character. Three fit in a signed 64-bit integer."""
CHARACTERS_AT_ONCE = 500_000
_RUN_OF_SPACES = re.compile(r"\s\s+")
WEIGHTS_AT_ONCE = 8_000_000
_OTHER_CLASSES = -1
_LEAST_GAIN = 1e-3
"""Newton's method stops at a step that lowers the loss by a smaller share than this."""
_MOST_CG_STEPS = 100
_MOST_HALVINGS = 20


class NgramVectorizer:
    """`TfidfVectorizer` with `sublinear_tf`, but an n-gram is one integer: a dictionary of strings takes gigabytes."""

    def __init__(self, texts: Sequence[str], longest: int) -> None:
        assert longest <= _LONGEST
        self._longest = longest
        self._vocabulary = np.zeros(0, np.int64)
        for chunk in chunks(texts, len, CHARACTERS_AT_ONCE):
            for _, ngrams in self._ngrams(chunk):
                found = np.concatenate([self._vocabulary, np.sort(ngrams)])
                found.sort(kind="stable")  # which merges two sorted runs in one pass
                self._vocabulary = found[np.diff(found, prepend=-1) != 0]
        texts_with = np.zeros(len(self._vocabulary), np.int64)
        for chunk in chunks(texts, len, CHARACTERS_AT_ONCE):
            np.add.at(texts_with, self._count(chunk).indices, 1)
        self._idf = np.log((len(texts) + 1) / (texts_with + 1)) + 1

    def transform(self, texts: Sequence[str]) -> sparse.csr_matrix:
        """A row of length 1 for each text. N-grams outside the vocabulary are left out."""
        weights = self._count(texts).astype(np.float64)
        weights.data = (np.log(weights.data) + 1) * self._idf[weights.indices]
        return normalize(weights, copy=False)

    def _count(self, texts: Sequence[str]) -> sparse.csr_matrix:
        counts = sparse.csr_matrix((len(texts), len(self._vocabulary)), dtype=np.float32)
        for rows, ngrams in self._ngrams(texts):
            columns = np.searchsorted(self._vocabulary, ngrams)
            known = self._vocabulary.take(columns, mode="clip") == ngrams
            counts += sparse.csr_matrix((np.ones(known.sum(), np.float32), (rows[known], columns[known])), counts.shape)
        return counts

    def _ngrams(self, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every n-gram with the index of its text, some at a time. The integers sort as the strings would."""
        texts = [_RUN_OF_SPACES.sub(" ", text.lower()) for text in texts]
        joined, ends = "".join(texts), np.cumsum(list(map(len, texts)))
        for first in range(0, len(joined), CHARACTERS_AT_ONCE):
            piece = joined[first : first + CHARACTERS_AT_ONCE + self._longest - 1]
            codes = np.frombuffer(piece.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.int64) + 1
            rows = np.searchsorted(ends, first + np.arange(len(piece)), "right")
            ngrams = np.zeros(len(piece), np.int64)
            for last in range(self._longest):
                starts = min(max(len(piece) - last, 0), CHARACTERS_AT_ONCE)
                ngrams = ngrams[:starts] | codes[last : last + starts] << _BITS * (_LONGEST - 1 - last)
                is_whole = rows[:starts] == rows[last : last + starts]
                yield rows[:starts][is_whole], ngrams[is_whole]


def fit_svm(features: Any, targets: Sequence[Any] | np.ndarray, cost: float, class_weight: Any = None) -> LinearSVC:
    release_freed_memory()  # liblinear is about to copy the features, which is the baseline's peak
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of convergence, or of many classes
        return LinearSVC(C=cost, dual=True, tol=1e-2, random_state=0, class_weight=class_weight).fit(features, targets)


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


def margins_by_label(
    train: Any, truth: np.ndarray, evaluation: Any, cost: float, positive_weights: np.ndarray, *, copy: bool
) -> np.ndarray:
    """An SVM for each column of `truth`, and its margins on `evaluation`: (examples, labels). `copy` uses liblinear."""
    margins = np.empty((evaluation.shape[0], truth.shape[1]), np.float32)
    for label, (is_positive, weight) in enumerate(zip(truth.T, positive_weights, strict=True)):
        if is_positive.all() or not is_positive.any():
            margins[:, label] = 1 if is_positive.any() else -2
        elif copy:
            model = fit_svm(train, is_positive.astype(int), cost, {0: 1, 1: weight})
            margins[:, label] = model.decision_function(evaluation)
        else:
            signs, example_weights = np.where(is_positive, 1.0, -1.0), np.where(is_positive, weight, 1.0)
            margins[:, label] = _margins(evaluation, _newton_weights(train, signs, cost, example_weights))
    return margins


def _margins(features: Any, weights: np.ndarray) -> np.ndarray:
    """The last weight is the intercept."""
    return features @ weights[:-1].astype(features.dtype) + weights[-1]


def _newton_weights(features: Any, signs: np.ndarray, cost: float, example_weights: Any = 1.0) -> np.ndarray:
    """Minimises `LinearSVC`'s objective, the squared hinge loss with a penalised intercept."""
    violating = np.ones(len(signs), bool)

    def back(per_row: np.ndarray) -> np.ndarray:
        return np.append(features.T @ per_row.astype(features.dtype), per_row.sum())

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        shortfalls = np.maximum(1 - signs * _margins(features, weights), 0)
        violating[:] = shortfalls > 0
        weighted = example_weights * shortfalls
        return weights @ weights / 2 + cost * weighted @ shortfalls, weights - 2 * cost * back(signs * weighted)

    def hessian_product(direction: np.ndarray) -> np.ndarray:
        """At the weights that were evaluated last."""
        return direction + 2 * cost * back(example_weights * violating * _margins(features, direction))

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


def stack_and_free(parts: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    """`sparse.vstack` would hold every row twice. This empties `parts` as it fills the result."""
    row_starts = np.cumsum(np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]))
    shape, end = (len(row_starts) - 1, parts[0].shape[1]), row_starts[-1]
    values, columns = np.empty(end, parts[0].dtype), np.empty(end, parts[0].indices.dtype)
    while parts:
        release_freed_memory()
        part = parts.pop()
        values[end - part.nnz : end], columns[end - part.nnz : end] = part.data, part.indices
        end -= part.nnz
    return sparse.csr_matrix((values, columns, row_starts), shape)
