"""The baseline to beat: linear models on characters, with regularisation chosen on data that is not reported."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from chinese_electra.common.allocator import release_freed_memory
from chinese_electra.common.errors import UserError
from chinese_electra.readers.tags import likeliest_well_formed
from chinese_electra.tasks.baselines.ngrams import CHARACTERS_AT_ONCE, NgramVectorizer
from chinese_electra.tasks.baselines.svm import classify, classify_without_copying, fit_svm, merging_private_columns
from chinese_electra.tasks.batches import chunks
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.kinds.classification import Text
from chinese_electra.tasks.kinds.ner import Ner, TaggedText, entity_prediction, tag_tokens, tagged_spans

# Offset and length of each n-gram round a character.
_WINDOW = ((-2, 1), (-1, 1), (0, 1), (1, 1), (2, 1), (-2, 2), (-1, 2), (0, 2), (1, 2), (-2, 3), (-1, 3), (0, 3))
_REACH = 2
_MOST_CHARACTERS_FOR_LIBLINEAR = 2_000_000
_MOST_CLASSES_TUNED_TOGETHER = 250
_CLASSES_IN_A_GROUP = 125


def _stack_and_free(parts: list[sparse.csr_matrix]) -> sparse.csr_matrix:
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


class _Classifier:
    """A linear SVM on character n-grams. A pair adds what its two texts share, and what only the second has."""

    variants = tuple({"longest_ngram": longest} for longest in (2, 3))
    costs = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

    def __init__(self, train: Sequence[Text], evaluation: Sequence[Text], longest_ngram: int) -> None:
        release_freed_memory()
        texts = [text for example in train for text in (example.text, example.pair) if text is not None]
        vectorizer = NgramVectorizer(texts, longest_ngram)
        is_large = sum(map(len, texts)) > _MOST_CHARACTERS_FOR_LIBLINEAR
        self._classify, dtype = (classify_without_copying, np.float32) if is_large else (classify, np.float64)
        parts = [part.astype(dtype, copy=False) for part in self._features(train, vectorizer)]
        merging = merging_private_columns(parts)
        self._evaluation = sparse.vstack([part @ merging for part in self._features(evaluation, vectorizer)], "csr")
        for index, part in enumerate(parts):  # in place, so that the whole is never held twice over
            parts[index] = part @ merging
        del vectorizer, merging, part
        self._train = _stack_and_free(parts)
        self._labels = sorted({str(example.label) for example in train})
        label_ids: dict[str | None, int] = {label: index for index, label in enumerate(self._labels)}
        self._targets = np.array([label_ids[example.label] for example in train])

    @staticmethod
    def _features(examples: Sequence[Text], vectorizer: NgramVectorizer) -> Iterator[sparse.csr_matrix]:
        for chunk in chunks(examples, lambda example: len(example.text) + len(example.pair or ""), CHARACTERS_AT_ONCE):
            first = vectorizer.transform([example.text for example in chunk])
            if examples[0].pair is None:
                yield first
                continue
            second = vectorizer.transform([example.pair or "" for example in chunk])
            shared = second.multiply(first > 0)
            cosine = sparse.csr_matrix(first.multiply(second).sum(axis=1))
            yield sparse.hstack([first, second, shared, second - shared, cosine], format="csr")

    def predict(self, cost: float) -> list[Prediction]:
        predictions = [{"label": label} for label in self._labels]  # shared, since a search keeps a dozen sets
        return [predictions[best] for best in self._classify(self._train, self._targets, self._evaluation, cost)]


class _Tagger:
    """A linear SVM on the n-grams round each character, decoded into well-formed tags as the encoders' are."""

    variants: tuple[dict[str, Any], ...] = ({},)
    costs = (0.3, 1.0, 3.0, 10.0, 30.0)

    def __init__(self, train: Sequence[TaggedText], evaluation: Sequence[TaggedText]) -> None:
        vectorizer = TfidfVectorizer(analyzer=lambda features: features, use_idf=False)
        self._train = vectorizer.fit_transform(row for example in train for row in self._features(example.text))
        self._texts = [example.text for example in evaluation]
        rows = (row for text in self._texts for row in self._features(text))
        self._evaluation = vectorizer.transform(rows if any(self._texts) else [[]])
        self._tags = Ner().labels(train)
        tag_ids = {tag: index for index, tag in enumerate(self._tags)}
        self._targets = [tag_ids[tag] for example in train for tag in tag_tokens(example, self._offsets(example.text))]

    @staticmethod
    def _offsets(text: str) -> list[tuple[int, int]]:
        return [(index, index + 1) for index in range(len(text))]

    @staticmethod
    def _features(text: str) -> Iterator[list[str]]:
        padded = "\n" * _REACH + text + "\n" * _REACH
        shapes = [unicodedata.category(character) for character in padded]
        return (
            [f"{offset}{padded[at + offset : at + offset + size]}" for offset, size in _WINDOW]
            + ["".join(shapes[at - 1 : at + 2])]
            for at in range(_REACH, _REACH + len(text))
        )

    def predict(self, cost: float) -> list[Prediction]:
        if len(set(self._targets)) < 2 or not any(self._texts):
            return [entity_prediction(text, []) for text in self._texts]
        model = fit_svm(self._train, self._targets, cost)
        margins = model.decision_function(self._evaluation)
        scores = np.full((len(margins), len(self._tags)), -np.inf)
        scores[:, model.classes_] = margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1)
        predictions, start = [], 0
        for text in self._texts:
            tags = [self._tags[best] for best in likeliest_well_formed(scores[start : start + len(text)])]
            predictions.append(entity_prediction(text, tagged_spans(text, self._offsets(text), tags)))
            start += len(text)
        return predictions


_LEARNERS: dict[str, Any] = {"classification": _Classifier, "ner": _Tagger}


def _choose_settings(learner: Any, task: Task, split: str) -> tuple[dict[str, Any], float]:
    try:
        fit_on, choose_on = task.tuning_splits(split)
    except UserError:  # too few examples to spare any
        fit_on, choose_on = [], []
    if len(task.kind.labels(fit_on)) < 2:
        return learner.variants[0], 1.0
    scored: list[Any] = []
    predictions: dict[tuple[int, float], list[Prediction]] = defaultdict(list)
    for fitted, held_out in _tuning_problems(task, fit_on, choose_on):
        scored += held_out
        for index, variant in enumerate(learner.variants):
            prepared = learner(fitted, held_out, **variant)
            for cost in learner.costs:
                predictions[index, cost] += prepared.predict(cost)
            del prepared  # before the next variant's features are made
    if not scored:
        return learner.variants[0], 1.0
    index, cost = max(predictions, key=lambda trial: task.kind.score(scored, predictions[trial])[task.spec.headline])
    return learner.variants[index], cost


def _tuning_problems(task: Task, fit_on: list[Any], choose_on: list[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
    """A fit costs classes × rows. Very many classes are dealt into groups, and each is searched within its group."""
    labels = task.kind.labels(fit_on)
    if task.kind.name != "classification" or len(labels) <= _MOST_CLASSES_TUNED_TOGETHER:
        yield fit_on, choose_on
        return
    groups = math.ceil(len(labels) / _CLASSES_IN_A_GROUP)
    for first in range(groups):
        members = set(labels[first::groups])
        if held_out := [example for example in choose_on if example.label in members]:
            yield [example for example in fit_on if example.label in members], held_out


def tf_idf(task: Task, split: str) -> tuple[list[Prediction], dict[str, Any]]:
    """The predictions for `split`, and the settings that were chosen."""
    learner = _LEARNERS[task.kind.name]
    variant, cost = _choose_settings(learner, task, split)
    return learner(task.splits["train"], task.splits[split], **variant).predict(cost), {**variant, "C": cost}
