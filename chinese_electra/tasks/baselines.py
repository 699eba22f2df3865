"""What can be had without a network. All are deterministic, and choose their settings on data that is not reported."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.kinds import KINDS
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.kinds.choice import Choice, ChoiceQuestion
from chinese_electra.tasks.kinds.mrc import Question
from chinese_electra.tasks.task_data import take

BASELINES = {"majority": tuple(KINDS), "tf-idf": ("classification", "ner"), "word-overlap": ("mrc", "choice")}
"""With the kinds of task that each can do."""


def baselines_for(task: Task) -> list[str]:
    return [name for name, kinds in BASELINES.items() if task.kind.name in kinds]


def run_baseline(name: str, task: Task, split: str) -> tuple[list[Prediction], dict[str, Any]]:
    """The predictions for `split`, and the settings that were chosen."""
    if name == "tf-idf":
        from chinese_electra.tasks.tf_idf import tf_idf  # scikit-learn is slow to import

        return tf_idf(task, split)
    if name == "word-overlap":
        return word_overlap(task, split)
    return task.kind.majority(task.splits["train"], task.splits[split]), {}


# --- Reading comprehension by matching words alone. A word here is a pair of characters, so no segmenter is needed.

_CLAUSE = re.compile(r"[^，。；：！？;!?\n]+")
_TUNING_QUESTIONS = 500


def _pairs(text: str) -> list[str]:
    return [text[at : at + 2].lower() for at in range(len(text) - 1)]


class _Rarity:
    """Inverse document frequency over the training passages."""

    def __init__(self, passages: Iterable[str]) -> None:
        distinct = set(passages)
        self._total = len(distinct) + 1
        self._counts = Counter(word for passage in distinct for word in {*passage.lower(), *_pairs(passage)})

    def __call__(self, word: str) -> float:
        return math.log((self._total + 1) / (self._counts[word] + 1))


class _SpanFinder:
    """The answer is a stretch of a clause that the question does not mention, near rare words that it does."""

    grid = tuple(
        {"decay": decay, "weight_after": after, "length_power": power}
        for decay, after, power in product((0.7, 0.8, 0.9, 0.95), (0.25, 0.5, 0.75, 1.0), (0.0, 0.25, 0.5, 0.75))
    )

    def __init__(self, example: Question, rarity: _Rarity) -> None:
        self._example = example
        asked = set(_pairs(example.question))
        shared = [(at, rarity(pair)) for at, pair in enumerate(_pairs(example.passage)) if pair in asked]
        unasked = list(example.passage)
        for at, _ in shared:
            unasked[at : at + 2] = "\n\n"
        self._spans = np.array([match.span() for match in _CLAUSE.finditer("".join(unasked))] or [(0, 0)])
        self._places, self._weights = np.array(shared, dtype=float).reshape(-1, 2).T

    def predict(self, decay: float, weight_after: float, length_power: float) -> Prediction:
        starts, ends = self._spans.T[..., None]
        is_before = self._places < starts
        distances = np.where(is_before, starts - self._places - 2, self._places - ends)
        nearness = (decay ** distances.clip(min=0) * np.where(is_before, 1, weight_after)) @ self._weights
        start, end = self._spans[((nearness + 1e-9) * (ends - starts)[:, 0] ** length_power).argmax()]
        return {"id": self._example.id, "answer": self._example.passage[start:end]}


class _Chooser:
    """The choice that the passage mentions most, by the share of its words or by their sum."""

    grid = tuple({"pair_weight": w, "share_power": p} for w, p in product((0.0, 0.5, 1.0, 2.0), (0.0, 0.5, 0.75, 1.0)))

    def __init__(self, example: ChoiceQuestion, rarity: _Rarity) -> None:
        self._example = example
        passage = example.passage.lower()

        def weigh(words: Iterable[str]) -> tuple[float, float]:
            distinct = sorted(set(words))
            return sum(rarity(word) for word in distinct if word in passage), sum(map(rarity, distinct))

        self._sums = np.array([[weigh(choice.lower()), weigh(_pairs(choice))] for choice in example.choices])

    def predict(self, pair_weight: float, share_power: float) -> Prediction:
        found, possible = (self._sums[:, 0] + pair_weight * self._sums[:, 1]).T
        return Choice().choose(self._example, int((found / (possible + 1e-9) ** share_power).argmax()))


def word_overlap(task: Task, split: str) -> tuple[list[Prediction], dict[str, Any]]:
    """Nothing is fitted but two or three numbers, so they are chosen on a sample of train itself."""
    matcher: Any = _Chooser if task.kind.predicts == "choice" else _SpanFinder
    rarity = _Rarity(example.passage for example in task.splits["train"])
    sample = take(task.splits["train"], _TUNING_QUESTIONS)
    prepared: Sequence[Any] = [matcher(example, rarity) for example in sample]

    def quality(settings: dict[str, float]) -> float:
        return task.kind.metric_stats(
            task.spec.headline, sample, [each.predict(**settings) for each in prepared]
        ).score()

    best = max(matcher.grid, key=quality)
    return [matcher(example, rarity).predict(**best) for example in task.splits[split]], best
