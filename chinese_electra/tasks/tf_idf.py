"""The TF-IDF baseline: linear models on character n-grams, with settings chosen on data that is not reported."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from chinese_electra.common.errors import UserError
from chinese_electra.common.machine import release_freed_memory
from chinese_electra.readers.spans import likeliest_well_formed
from chinese_electra.tasks import sparse_models
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.features import chunks
from chinese_electra.tasks.kinds.base import BaselineResult, Prediction
from chinese_electra.tasks.kinds.ner import Ner, TaggedText, entity_prediction, tag_tokens, tagged_spans
from chinese_electra.tasks.kinds.texts import TextExample

# Offset and length of each n-gram around a character.
_WINDOW = ((-2, 1), (-1, 1), (0, 1), (1, 1), (2, 1), (-2, 2), (-1, 2), (0, 2), (1, 2), (-2, 3), (-1, 3), (0, 3))
_REACH = 2
_MOST_CHARACTERS_FOR_LIBLINEAR = 2_000_000
_MOST_CLASSES_TUNED_TOGETHER = 250
_CLASSES_IN_A_GROUP = 125


class Learner:
    """Made once for each of `variants` from the examples to fit and to predict, then fitted at each of `costs`."""

    variants: tuple[dict[str, Any], ...] = ({},)
    costs: tuple[float, ...]
    """Values of the SVM's `C`."""

    def predict(self, cost: float) -> list[Prediction]:
        raise NotImplementedError

    @staticmethod
    def tuning_problems(task: Task, fit_on: list[Any], choose_on: list[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
        yield fit_on, choose_on


def fit_and_predict(learner: Any, task: Task, split: str) -> BaselineResult:
    variant, cost = _choose_settings(learner, task, split)
    return learner(task.splits["train"], task.splits[split], **variant).predict(cost), {**variant, "C": cost}


def _choose_settings(learner: Any, task: Task, split: str) -> tuple[dict[str, Any], float]:
    untuned = learner.variants[0], 1.0
    try:
        fit_on, choose_on = task.tuning_splits(split)
    except UserError:  # too few examples to hold any out
        return untuned
    if len(task.kind.labels(fit_on)) < 2:
        return untuned
    scored: list[Any] = []
    predictions: dict[tuple[int, float], list[Prediction]] = defaultdict(list)
    for fitted, held_out in learner.tuning_problems(task, fit_on, choose_on):
        scored += held_out
        for index, variant in enumerate(learner.variants):
            prepared = learner(fitted, held_out, **variant)
            for cost in learner.costs:
                predictions[index, cost] += prepared.predict(cost)
            del prepared  # before the next variant's features are made
    if not scored:
        return untuned
    index, cost = max(predictions, key=lambda key: task.kind.score(scored, predictions[key])[task.spec.headline])
    return learner.variants[index], cost


class TextLearner(Learner):
    """Features of whole texts. A pair adds the n-grams that its texts share, those only in the second, and a cosine."""

    variants = tuple({"longest_ngram": longest} for longest in (2, 3))
    costs: tuple[float, ...] = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

    def __init__(self, train: Sequence[TextExample], evaluation: Sequence[TextExample], longest_ngram: int) -> None:
        release_freed_memory()
        texts = [text for example in train for text in (example.text, example.pair) if text is not None]
        vectorizer = sparse_models.NgramVectorizer(texts, longest_ngram)
        self.is_large = sum(map(len, texts)) > _MOST_CHARACTERS_FOR_LIBLINEAR
        dtype = np.float32 if self.is_large else np.float64
        parts = [part.astype(dtype, copy=False) for part in self._features(train, vectorizer)]
        merging = sparse_models.merging_private_columns(parts)
        self.evaluation = sparse.vstack([part @ merging for part in self._features(evaluation, vectorizer)], "csr")
        for index, part in enumerate(parts):  # in place, so that the features are never held twice
            parts[index] = part @ merging
        del vectorizer, merging, part
        self.train = sparse_models.stack_and_free(parts)
        self.gold = [example.label for example in train]

    @staticmethod
    def _features(
        examples: Sequence[TextExample], vectorizer: sparse_models.NgramVectorizer
    ) -> Iterator[sparse.csr_matrix]:
        def characters(example: TextExample) -> int:
            return len(example.text) + len(example.pair or "")

        for chunk in chunks(examples, characters, sparse_models.CHARACTERS_AT_ONCE):
            first = vectorizer.transform([example.text for example in chunk])
            if examples[0].pair is None:
                yield first
                continue
            second = vectorizer.transform([example.pair or "" for example in chunk])
            shared = second.multiply(first > 0)
            cosine = sparse.csr_matrix(first.multiply(second).sum(axis=1))
            yield sparse.hstack([first, second, shared, second - shared, cosine], format="csr")


class Classifier(TextLearner):
    """A linear SVM for each class against the rest."""

    def predict(self, cost: float) -> list[Prediction]:
        labels, targets = np.unique(self.gold, return_inverse=True)
        classify = sparse_models.classify_without_copying if self.is_large else sparse_models.classify
        predictions = [{"label": str(label)} for label in labels]  # shared, since a search keeps a dozen sets
        return [predictions[best] for best in classify(self.train, targets, self.evaluation, cost)]

    @staticmethod
    def tuning_problems(task: Task, fit_on: list[Any], choose_on: list[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
        """A fit costs classes × examples, so very many classes are split into groups that are searched apart."""
        labels = task.kind.labels(fit_on)
        if len(labels) <= _MOST_CLASSES_TUNED_TOGETHER:
            yield fit_on, choose_on
            return
        groups = math.ceil(len(labels) / _CLASSES_IN_A_GROUP)
        for first in range(groups):
            members = set(labels[first::groups])
            if held_out := [example for example in choose_on if example.label in members]:
                yield [example for example in fit_on if example.label in members], held_out


class Tagger(Learner):
    """A linear SVM on the n-grams around each character, decoded into well-formed tags as an encoder's are."""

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
        model = sparse_models.fit_svm(self._train, self._targets, cost)
        margins = model.decision_function(self._evaluation)
        scores = np.full((len(margins), len(self._tags)), -np.inf)
        scores[:, model.classes_] = margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1)
        predictions, start = [], 0
        for text in self._texts:
            tags = [self._tags[best] for best in likeliest_well_formed(scores[start : start + len(text)])]
            predictions.append(entity_prediction(text, tagged_spans(text, self._offsets(text), tags)))
            start += len(text)
        return predictions
