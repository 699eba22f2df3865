"""Multiple-choice reading comprehension: a passage, a question, and two or more answers of which one is right."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from chinese_electra.readers.columns import ANSWER_NAMES, LABEL_NAMES, PASSAGE_NAMES, QUESTION_NAMES, Columns, fold
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.features import FeatureEncoder, Features, windows
from chinese_electra.tasks.kinds.base import Kind, Prediction, as_records, match
from chinese_electra.tasks.metrics import MetricTerm
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable

_LETTERS = string.ascii_uppercase
_LIST_NAMES = ("choice", "choices", "options", "candidates", "选项", "選項")
_ONE_CHOICE = re.compile(r"(?:choice|option|ending|选项|選項)([a-z]|\d\d?)|([a-h])(?:选项|選項)?")


@dataclass(frozen=True)
class ChoiceQuestion:
    id: str
    question: str
    passage: str
    choices: tuple[str, ...]
    answer: int | None = None


def _choice_fields(file: DataFile) -> list[str]:
    """One field that holds a list, or a column for each choice."""
    names = file.finder.names
    listed = [name for name in names if fold(name) in _LIST_NAMES and isinstance(file.sample[0].fields.get(name), list)]
    apart = sorted((name for name in names if _ONE_CHOICE.fullmatch(fold(name))), key=lambda n: (len(fold(n)), fold(n)))
    return listed[:1] or (apart if len(apart) > 1 else [])


def _read_choices(record: Record, names: Sequence[str]) -> tuple[str, ...]:
    values = record.fields.get(names[0]) if len(names) == 1 else [record.fields.get(name) for name in names]
    choices = [record.as_text(value, "choice").strip() for value in values] if isinstance(values, list) else []
    while choices and not choices[-1]:  # a table has as many columns as its longest question needs
        choices.pop()
    if not 2 <= len(choices) <= len(_LETTERS):
        raise record.error(f"expected from 2 to {len(_LETTERS)} choices; found {quote(values)}. Correct them.")
    return tuple(choices)


def _position(record: Record, answer: str, choices: Sequence[str]) -> int:
    """An answer is a choice's text, else its letter, else its number from 0."""
    if answer in choices:
        return choices.index(answer)
    plain = unicodedata.normalize("NFKC", answer).upper()
    for position in range(len(choices)):
        if plain in (_LETTERS[position], str(position), f"{position}.0"):
            return position
    raise record.error(
        f"the answer {quote(answer)} is none of {quote(list(choices))}. Give its text, letter or number from 0."
    )


def _nearest_window(passage: list[int], asked: set[tuple[int, int]], room: int) -> list[int]:
    """Of a passage that does not fit, the part that shares the most pairs of tokens with the question and choices."""
    parts = (passage[window.tokens] for window in windows(len(passage), room, 0.75))
    return max(parts, key=lambda part: len(asked.intersection(pairwise(part))))


class Choice(Kind[ChoiceQuestion]):
    name = "choice"
    auto_class = "AutoModelForMultipleChoice"
    predicts = "choice"
    metrics = ("accuracy",)
    scoring = "accuracy of the chosen answer's text"
    no_prediction: ClassVar[Prediction] = {
        "id": None,
        "question": "",
        "answer": None,
        "choice": None,
        "score": None,
        "truncated": False,
    }
    defaults: ClassVar[SettingsTable] = {
        "tiny": {"learning_rate": 2e-4, "head_learning_rate": 3e-4, "token_learning_rate": 1e-2}  # classification's
    }

    def recognises(self, file: DataFile) -> bool:
        return bool(_choice_fields(file)) and file.finder.has(QUESTION_NAMES)

    def find_columns(self, file: DataFile, *, labelled: bool, paired: bool | None = None) -> Columns:
        finder, given = file.finder, file.columns
        if not _choice_fields(file):
            raise file.sample[0].error(
                f"found no choices among {quote(finder.names)}. Give a list named 'choices', or columns A, B, C…"
            )
        label = None
        if labelled:
            label = finder.by_name("--label-column", given.label, (*ANSWER_NAMES, *LABEL_NAMES))
            label = label or finder.only("--label-column", [])
        question = finder.by_name("--pair-column", given.pair, QUESTION_NAMES) or finder.only("--pair-column", [])
        return Columns(finder.by_name("--text-column", given.text, PASSAGE_NAMES), question, label)

    def read(self, file: DataFile, columns: Columns) -> Iterator[ChoiceQuestion]:
        assert columns.pair
        names = _choice_fields(file)
        for index, record in enumerate(file):
            is_empty = not any(record.fields.get(name or "") for name in (*names, columns.pair, columns.label))
            choices = ("", "") if is_empty else _read_choices(record, names)
            answer = record.as_text(record.fields.get(columns.label or ""), "answer").strip()
            passage = record.fields.get(columns.text or "")
            lines = passage if isinstance(passage, list) else [passage]
            yield ChoiceQuestion(
                record.id or str(index),
                record.text(columns.pair).strip(),
                "\n".join(record.as_text(line, "passage") for line in lines).strip(),
                choices,
                _position(record, answer, choices) if answer else None,
            )

    def is_labelled(self, example: ChoiceQuestion) -> bool:
        return example.answer is not None

    def read_predictions(self, file: DataFile, examples: Sequence[ChoiceQuestion]) -> list[Prediction]:
        """`predict`'s lines, CLUE's (`label` counts from 0), or an answer on each line."""
        file = as_records(file, examples)
        finder = file.finder
        name = finder.predicted() or finder.by_name("--predictions", None, (*ANSWER_NAMES, *LABEL_NAMES))
        if name is None and len(finder.names) > 1:
            raise file.sample[0].error(f"found no 'answer' in {quote(file.sample[0].fields)}. Name that column so.")
        predictions = []
        for example, record in match(list(file), examples, self.is_labelled):
            if "question" in record.fields and record.text("question").strip() != example.question:
                raise record.error(f"the gold file asks {quote(example.question)} here. Keep the same order.")
            is_position = name in ("label", "prediction") and type(record.fields.get(name or "")) is int
            choices = [""] * len(example.choices) if is_position else example.choices
            position = _position(record, record.text(name or finder.names[0]).strip(), choices)
            predictions.append(self.choose(example, position))
        return predictions

    def labels(self, examples: Sequence[ChoiceQuestion]) -> list[str]:
        return list(_LETTERS[: max(len(example.choices) for example in examples)])

    def encode(
        self, examples: Sequence[ChoiceQuestion], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        room = feature_encoder.room(settings.max_length, 2) - len(feature_encoder.separator)
        longest = min(settings.max_question_tokens, room // 4)
        passages = feature_encoder.tokenize([example.passage for example in examples])
        groups = []
        for example, passage in zip(examples, passages, strict=True):
            whole = [tokens.ids for tokens in feature_encoder.tokenize([example.question, *example.choices])]
            question, *choices = (ids[:longest] for ids in whole)
            asked = {pair for ids in whole for pair in pairwise(ids)}
            kept = _nearest_window(passage.ids, asked, room - len(question) - max(map(len, choices)))
            rows = [feature_encoder.encode(kept, question + feature_encoder.separator + choice) for choice in choices]
            truncated = len(kept) < len(passage.ids) or max(map(len, whole)) > longest
            groups.append([replace(max(rows, key=lambda row: len(row.ids)), choices=rows, truncated=truncated)])
        return groups

    def training_features(
        self,
        examples: Sequence[ChoiceQuestion],
        feature_encoder: FeatureEncoder,
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> tuple[list[Features], dict[str, int]]:
        rows = [row for _, (row,) in self.encoded(examples, feature_encoder, settings)]
        for example, row in zip(examples, rows, strict=True):
            assert example.answer is not None
            row.targets = [example.answer]
        return rows, {"truncated_texts": sum(row.truncated for row in rows)}

    def decode(
        self,
        example: ChoiceQuestion,
        outputs: Sequence[tuple[Features, np.ndarray]],
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> Prediction:
        ((row, probabilities),) = outputs
        best = int(probabilities[: len(example.choices)].argmax())
        return self.choose(example, best) | {"score": round(float(probabilities[best]), 4), "truncated": row.truncated}

    def choose(self, example: ChoiceQuestion, position: int) -> Prediction:
        return {"id": example.id, "question": example.question, "answer": example.choices[position], "choice": position}

    def metric_terms(self, metric: str, example: ChoiceQuestion, prediction: Prediction) -> Iterator[MetricTerm]:
        assert example.answer is not None
        yield "", prediction["answer"] == example.choices[example.answer], 1  # by text: a few repeat a choice

    def majority(self, train: Sequence[ChoiceQuestion], examples: Sequence[ChoiceQuestion]) -> list[Prediction]:
        """The commonest position among questions with as many choices."""
        counts = Counter((len(example.choices), example.answer) for example in train)
        return [
            self.choose(example, max(range(len(example.choices)), key=lambda at: counts[len(example.choices), at]))
            for example in examples
        ]

    def group(self, example: ChoiceQuestion) -> str:
        return example.passage or example.question

    def input_of(self, example: ChoiceQuestion) -> str:
        return "\t".join([example.question, *example.choices, example.passage])

    def label_counts(self, examples: Sequence[ChoiceQuestion]) -> Counter[str]:
        return Counter(_LETTERS[example.answer] for example in examples if example.answer is not None)
