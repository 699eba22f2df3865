"""The baseline for reading comprehension: match character bigrams, so that no word segmenter is needed."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from chinese_electra.tasks.kinds.base import BaselineResult, Prediction

if TYPE_CHECKING:
    from chinese_electra.tasks.catalog import Task
    from chinese_electra.tasks.kinds.choice import ChoiceQuestion
    from chinese_electra.tasks.kinds.mrc import Question

_CLAUSE = re.compile(r"[^，。；：！？;!?\n]+")
_TUNING_QUESTIONS = 500


def _bigrams(text: str) -> list[str]:
    return [text[at : at + 2].lower() for at in range(len(text) - 1)]


class _Idf:
    """Inverse document frequency over the training passages."""

    def __init__(self, passages: Iterable[str]) -> None:
        distinct = set(passages)
        self._total = len(distinct) + 1
        self._counts = Counter(word for passage in distinct for word in {*passage.lower(), *_bigrams(passage)})

    def __call__(self, word: str) -> float:
        return math.log((self._total + 1) / (self._counts[word] + 1))


class SpanFinder:
    """The answer is a stretch of a clause that the question does not mention, near rare words that it does."""

    grid = tuple(
        {"decay": decay, "weight_after": after, "length_power": power}
        for decay, after, power in product((0.7, 0.8, 0.9, 0.95), (0.25, 0.5, 0.75, 1.0), (0.0, 0.25, 0.5, 0.75))
    )

    def __init__(self, example: "Question", idf: _Idf) -> None:
        self._example = example
        asked = set(_bigrams(example.question))
        shared = [(at, idf(pair)) for at, pair in enumerate(_bigrams(example.passage)) if pair in asked]
        unasked = list(example.passage)
        for at, _ in shared:
            unasked[at : at + 2] = "\n\n"
        self._spans = np.array([match.span() for match in _CLAUSE.finditer("".join(unasked))] or [(0, 0)])
        self._positions, self._weights = np.array(shared, dtype=float).reshape(-1, 2).T

    def predict(self, decay: float, weight_after: float, length_power: float) -> Prediction:
        starts, ends = self._spans.T[..., None]
        is_before = self._positions < starts
        distances = np.where(is_before, starts - self._positions - 2, self._positions - ends)
        nearness = (decay ** distances.clip(min=0) * np.where(is_before, 1, weight_after)) @ self._weights
        start, end = self._spans[((nearness + 1e-9) * (ends - starts)[:, 0] ** length_power).argmax()]
        return {"id": self._example.id, "answer": self._example.passage[start:end]}


class Chooser:
    """The choice that the passage mentions most, by the share of its words or by their sum."""

    grid = tuple({"pair_weight": w, "share_power": p} for w, p in product((0.0, 0.5, 1.0, 2.0), (0.0, 0.5, 0.75, 1.0)))

    def __init__(self, example: "ChoiceQuestion", idf: _Idf) -> None:
        self._example = example
        passage = example.passage.lower()

        def weigh(words: Iterable[str]) -> tuple[float, float]:
            distinct = sorted(set(words))
            return sum(idf(word) for word in distinct if word in passage), sum(map(idf, distinct))

        self._sums = np.array([[weigh(choice.lower()), weigh(_bigrams(choice))] for choice in example.choices])

    def predict(self, pair_weight: float, share_power: float) -> Prediction:
        found, possible = (self._sums[:, 0] + pair_weight * self._sums[:, 1]).T
        return self._example.prediction(int((found / (possible + 1e-9) ** share_power).argmax()))


def fit_and_predict(matcher: Any, task: "Task", split: str) -> BaselineResult:
    """Only two or three numbers are fitted, so they are chosen on a sample of train itself."""
    idf = _Idf(example.passage for example in task.splits["train"])
    sample = task.sliced({"train": _TUNING_QUESTIONS}).splits["train"]
    prepared = [matcher(example, idf) for example in sample]

    def score(settings: dict[str, float]) -> float:
        predictions = [each.predict(**settings) for each in prepared]
        return task.kind.metric_stats(task.spec.headline, sample, predictions).score()

    best = max(matcher.grid, key=score)
    return [matcher(example, idf).predict(**best) for example in task.splits[split]], best
