"""The baseline to beat: linear models on characters, with regularisation chosen on data that is not reported."""

import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from chinese_electra.common.errors import UserError
from chinese_electra.readers.tags import likeliest_well_formed
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.kinds.classification import Text
from chinese_electra.tasks.kinds.ner import Ner, TaggedText, entity_prediction, tag_tokens, tagged_spans

# Offset and length of each n-gram round a character.
_WINDOW = ((-2, 1), (-1, 1), (0, 1), (1, 1), (2, 1), (-2, 2), (-1, 2), (0, 2), (1, 2), (-2, 3), (-1, 3), (0, 3))
_REACH = 2


def _fit(features: Any, targets: Sequence[Any], cost: float) -> LinearSVC:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of convergence, or of many classes
        return LinearSVC(C=cost, dual=True, tol=1e-2, random_state=0).fit(features, targets)


class _Classifier:
    """A linear SVM on character n-grams. A pair adds what its two texts share, and what only the second has."""

    variants = tuple({"longest_ngram": longest} for longest in (2, 3))
    costs = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

    def __init__(self, train: Sequence[Text], evaluation: Sequence[Text], longest_ngram: int) -> None:
        self._vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, longest_ngram), sublinear_tf=True)
        self._vectorizer.fit(text for example in train for text in (example.text, example.pair) if text is not None)
        self._train, self._evaluation = self._features(train), self._features(evaluation)
        self._labels = [example.label for example in train]

    def _features(self, examples: Sequence[Text]) -> Any:
        first = self._vectorizer.transform(example.text for example in examples)
        if examples[0].pair is None:
            return first
        second = self._vectorizer.transform(example.pair for example in examples)
        shared = second.multiply(first > 0)
        cosine = sparse.csr_matrix(first.multiply(second).sum(axis=1))
        return sparse.hstack([first, second, shared, second - shared, cosine], format="csr")

    def predict(self, cost: float) -> list[Prediction]:
        return [{"label": str(label)} for label in _fit(self._train, self._labels, cost).predict(self._evaluation)]


class _Tagger:
    """A linear SVM on the n-grams round each character, decoded into well-formed tags as the encoders' are."""

    variants: tuple[dict[str, Any], ...] = ({},)
    costs = (0.3, 1.0, 3.0, 10.0, 30.0)

    def __init__(self, train: Sequence[TaggedText], evaluation: Sequence[TaggedText]) -> None:
        vectorizer = TfidfVectorizer(analyzer=lambda features: features, use_idf=False)
        self._train = vectorizer.fit_transform(row for example in train for row in self._features(example.text))
        rows = [row for example in evaluation for row in self._features(example.text)]
        self._evaluation = vectorizer.transform(rows or [[]])
        self._texts = [example.text for example in evaluation]
        self._tags = Ner().labels(train)
        tag_ids = {tag: index for index, tag in enumerate(self._tags)}
        self._targets = [tag_ids[tag] for example in train for tag in tag_tokens(example, self._offsets(example.text))]

    @staticmethod
    def _offsets(text: str) -> list[tuple[int, int]]:
        return [(index, index + 1) for index in range(len(text))]

    @staticmethod
    def _features(text: str) -> list[list[str]]:
        padded = "\n" * _REACH + text + "\n" * _REACH
        shapes = [unicodedata.category(character) for character in padded]
        return [
            [f"{offset}{padded[at + offset : at + offset + size]}" for offset, size in _WINDOW]
            + ["".join(shapes[at - 1 : at + 2])]
            for at in range(_REACH, _REACH + len(text))
        ]

    def predict(self, cost: float) -> list[Prediction]:
        if len(set(self._targets)) < 2 or not any(self._texts):
            return [entity_prediction(text, []) for text in self._texts]
        model = _fit(self._train, self._targets, cost)
        margins = model.decision_function(self._evaluation)
        scores = np.full((len(margins), len(self._tags)), -np.inf)
        scores[:, model.classes_] = margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1)
        predictions, start = [], 0
        for text in self._texts:
            tags = [self._tags[best] for best in likeliest_well_formed(scores[start : start + len(text)].tolist())]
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
    trials = []
    for variant in learner.variants:
        prepared = learner(fit_on, choose_on, **variant)
        trials += [
            (task.kind.score(choose_on, prepared.predict(cost))[task.spec.headline], variant, cost)
            for cost in prepared.costs
        ]
    return max(trials, key=lambda trial: trial[0])[1:]


def tf_idf(task: Task, split: str) -> tuple[list[Prediction], dict[str, Any]]:
    """The predictions for `split`, and the settings that were chosen."""
    learner = _LEARNERS[task.kind.name]
    variant, cost = _choose_settings(learner, task, split)
    return learner(task.splits["train"], task.splits[split], **variant).predict(cost), {**variant, "C": cost}
