"""The TF-IDF baseline: linear models on character n-grams, with settings chosen on data that is not reported."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import MultiLabelBinarizer

from chinese_electra.common.errors import UserError
from chinese_electra.common.machine import release_freed_memory
from chinese_electra.readers.spans import likeliest_well_formed
from chinese_electra.tasks import rare_classes, sparse_models
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.features import chunks
from chinese_electra.tasks.kinds.base import BaselineResult, Prediction
from chinese_electra.tasks.kinds.ner import (
    Ner,
    TaggedText,
    entity_prediction,
    in_layers,
    predicted_spans,
    tag_tokens,
    tagged_spans,
)
from chinese_electra.tasks.kinds.texts import TextExample, sorted_labels

# Offset and length of each n-gram around a character.
_WINDOW = ((-2, 1), (-1, 1), (0, 1), (1, 1), (2, 1), (-2, 2), (-1, 2), (0, 2), (1, 2), (-2, 3), (-1, 3), (0, 3))
_REACH = 2
_MOST_CHARACTERS_FOR_LIBLINEAR = 2_000_000
_MOST_CLASSES_TUNED_TOGETHER = 250
_CLASSES_IN_A_GROUP = 125
_FOLDS = 3


class Learner:
    """Made once for each of `variants` from the examples to fit and to predict, then fitted at each point of `grid`."""

    variants: tuple[dict[str, Any], ...] = ({},)
    costs: tuple[float, ...]
    """Values of the SVM's `C`."""

    @classmethod
    def grid(cls) -> list[dict[str, float]]:
        """The arguments for `predict`, in its order. The one with a `C` of 1 serves where there is no search."""
        return [{"C": cost} for cost in cls.costs]

    def predict(self, cost: float) -> list[Prediction]:
        raise NotImplementedError

    @staticmethod
    def quality(task: Task, examples: list[Any], predictions: list[Prediction]) -> float:
        return task.kind.score(examples, predictions)[task.spec.headline]

    @staticmethod
    def tuning_problems(task: Task, fit_on: list[Any], choose_on: list[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
        yield fit_on, choose_on


def fit_and_predict(learner: Any, task: Task, split: str) -> BaselineResult:
    variant, point = _choose_settings(learner, task, split)
    return learner(task.splits["train"], task.splits[split], **variant).predict(*point.values()), variant | point


def _choose_settings(learner: Any, task: Task, split: str) -> tuple[dict[str, Any], dict[str, float]]:
    grid = learner.grid()
    untuned = learner.variants[0], next(point for point in grid if point["C"] == 1)
    try:
        fit_on, choose_on = task.tuning_splits(split)
    except UserError:  # too few examples to hold any out
        return untuned
    if task.kind.nothing_to_learn(fit_on):
        return untuned
    scored: list[Any] = []
    predictions: dict[tuple[int, int], list[Prediction]] = defaultdict(list)
    for fitted, held_out in learner.tuning_problems(task, fit_on, choose_on):
        scored += held_out
        for index, variant in enumerate(learner.variants):
            prepared = learner(fitted, held_out, **variant)
            for position, point in enumerate(grid):
                predictions[index, position] += prepared.predict(*point.values())
            del prepared  # before the next variant's features are made
    if not scored:
        return untuned
    index, position = max(predictions, key=lambda key: learner.quality(task, scored, predictions[key]))
    return learner.variants[index], grid[position]


class TextLearner(Learner):
    """Features of whole texts. A pair adds the n-grams that its texts share, those only in the second, and a cosine."""

    variants = tuple({"longest_ngram": longest} for longest in (2, 3))
    costs: tuple[float, ...] = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
    cosine_weight = 1.0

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

    def _features(
        self, examples: Sequence[TextExample], vectorizer: sparse_models.NgramVectorizer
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
            yield sparse.hstack([first, second, shared, second - shared, self.cosine_weight * cosine], format="csr")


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


def fit_rare_classes(
    task: Task, split: str, class_weights: str = "none", tune_thresholds: bool = True
) -> BaselineResult:
    """For very unequal classes: the best macro F1, by cross-validation, since a tenth holds too few rare examples.

    The defaults are the best in benchmarks/experiments/rare_classes.py.
    """
    kind, train = task.kind, task.splits["train"]
    if len(labels := kind.labels(train)) > _MOST_CLASSES_TUNED_TOGETHER:
        return fit_and_predict(Classifier, replace(task, spec=replace(task.spec, metric="macro_f1")), split)
    truth, folds = kind.truth(train, labels), _stratified_folds(task)
    counts = truth.sum(0)
    weights = rare_classes.weights_by_rule(class_weights, labels, (len(train) - counts) / counts)
    # With two classes, one SVM for the rarer decides.
    fitted = [int(counts.argmin())] if len(labels) == 2 else list(range(len(labels)))

    def margins(learner: TextLearner, cost: float, fit_on: Any, evaluation: Any) -> np.ndarray:
        found = sparse_models.margins_by_label(
            learner.train[fit_on],
            truth[fit_on][:, fitted],
            evaluation,
            cost,
            weights[fitted],
            copy=not learner.is_large,
        )
        return found * np.where(np.arange(2) == fitted[0], 1, -1) if len(labels) == 2 else found

    def cross_validate(learner: TextLearner, cost: float) -> tuple[float, float, np.ndarray]:
        held_out = np.zeros(truth.shape)
        for fold in np.unique(folds):
            held_out[folds == fold] = margins(learner, cost, folds != fold, learner.train[folds == fold])
        offsets = rare_classes.best_offsets(held_out, truth, counts) if tune_thresholds else np.zeros(len(labels))
        return rare_classes.macro_f1(held_out + offsets, truth), cost, offsets

    results = []
    for variant in TextLearner.variants:
        learner = TextLearner(train, task.splits[split], **variant)
        score, cost, offsets = max((cross_validate(learner, each) for each in learner.costs), key=lambda each: each[0])
        results.append(
            (score, margins(learner, cost, slice(None), learner.evaluation) + offsets, {**variant, "C": cost})
        )
        del learner  # before the next variant's features are made
    _, scores, chosen = max(results, key=lambda result: result[0])
    predictions = [{"label": labels[row.argmax()], "margins": row} for row in scores]
    return predictions, chosen | {"class_weights": class_weights, "tune_thresholds": tune_thresholds}


def _stratified_folds(task: Task) -> np.ndarray:
    """Each training example's fold. Each class is dealt out in turn, and copies of a text stay together."""
    dealt, folds = Counter[str](), dict[str, int]()
    keys = list(map(task.kind.near_copy_key, task.splits["train"]))
    for key, example in zip(keys, task.splits["train"], strict=True):
        if key not in folds:
            dealt[example.label] += 1
            folds[key] = dealt[example.label] % _FOLDS
    return np.array([folds[key] for key in keys])


class MultilabelClassifier(TextLearner):
    """A linear SVM for each label, with one cutoff for their margins."""

    costs = (0.3, 1.0, 3.0, 10.0)
    _fitted: tuple[float, np.ndarray] | None = None

    @classmethod
    def grid(cls) -> list[dict[str, float]]:
        return [{"C": cost, "cutoff": cutoff} for cost in cls.costs for cutoff in (0.0, -0.15, -0.3, -0.45, -0.6)]

    def predict(self, cost: float, cutoff: float = 0.0) -> list[Prediction]:
        labels = sorted_labels({label for own in self.gold for label in own})
        if self._fitted is None or self._fitted[0] != cost:
            truth = MultiLabelBinarizer(classes=labels).fit_transform(self.gold).astype(bool)
            weights, copy_features = np.ones(len(labels)), not self.is_large
            self._fitted = (
                cost,
                sparse_models.margins_by_label(self.train, truth, self.evaluation, cost, weights, copy=copy_features),
            )
        margins = self._fitted[1]
        applies = margins > cutoff
        if all(self.gold):  # as for a network, every text then gets at least its best label
            applies[np.arange(len(margins)), margins.argmax(1)] = True
        return [
            {"labels": [labels[index] for index in np.flatnonzero(chosen)], "margins": row}
            for chosen, row in zip(applies, margins, strict=True)
        ]


class Regressor(TextLearner):
    """Ridge regression. A pair's cosine is scaled up, or the penalty would shrink the best single feature away."""

    variants = tuple({"longest_ngram": longest} for longest in (1, 2, 3))
    costs = (0.01, *TextLearner.costs)
    cosine_weight = 10.0

    def predict(self, cost: float) -> list[Prediction]:
        model = Ridge(alpha=1 / cost, solver="sparse_cg").fit(self.train, self.gold)
        return [{"score": float(score)} for score in model.predict(self.evaluation)]

    @staticmethod
    def quality(task: Task, examples: list[Any], predictions: list[Prediction]) -> float:
        """The squared error, negated. A correlation would not notice predictions that are all shrunk to the mean."""
        return -sum((each.label - found["score"]) ** 2 for each, found in zip(examples, predictions, strict=True))


class Tagger(Learner):
    """A linear SVM on the n-grams around each character, decoded into well-formed tags as an encoder's are."""

    costs = (0.3, 1.0, 3.0, 10.0, 30.0)

    def __init__(self, train: Sequence[TaggedText], evaluation: Sequence[TaggedText]) -> None:
        vectorizer = TfidfVectorizer(analyzer=lambda features: features, use_idf=False)
        self._train = vectorizer.fit_transform(row for example in train for row in self._features(example.text))
        self._texts = [example.text for example in evaluation]
        rows = (row for text in self._texts for row in self._features(text))
        self._evaluation = vectorizer.transform(rows if any(self._texts) else [[]])
        self._set_targets(train)

    def _set_targets(self, train: Sequence[TaggedText]) -> None:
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


class NestedTagger(Tagger):
    """A tagger for each layer of overlapping entities, on the same features."""

    def __init__(self, train: Sequence[TaggedText], evaluation: Sequence[TaggedText]) -> None:
        super().__init__(train, evaluation)
        layered, self._layers = list(map(in_layers, train)), []
        for depth in range(max(map(len, layered))):
            self._layers.append(tagger := copy(self))
            tagger._set_targets([own[depth] if depth < len(own) else TaggedText(own[0].text) for own in layered])

    def predict(self, cost: float) -> list[Prediction]:
        by_text = zip(*(Tagger.predict(layer, cost) for layer in self._layers), strict=True)
        return [
            entity_prediction(text, sorted(set().union(*map(predicted_spans, layers))))
            for text, layers in zip(self._texts, by_text, strict=True)
        ]
