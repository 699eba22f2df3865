"""Multiple-choice reading comprehension: a passage, a question, and two or more answers of which one is right."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from chinese_electra.readers.columns import ANSWER_NAMES, LABEL_NAMES, PASSAGE_NAMES, QUESTION_NAMES, Columns, fold
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks import word_overlap
from chinese_electra.tasks.features import FeatureEncoder, Features, split_into_windows
from chinese_electra.tasks.heads import ChoiceHead
from chinese_electra.tasks.kinds.base import (
    BaselineResult,
    Comparison,
    Kind,
    Outputs,
    Prediction,
    as_records,
    match,
    repeats,
)
from chinese_electra.tasks.kinds.texts import TextKind
from chinese_electra.tasks.metrics import MetricTerm
from chinese_electra.tasks.settings import FinetuneSettings

if TYPE_CHECKING:
    from chinese_electra.tasks.catalog import Task

_LETTERS = string.ascii_uppercase
_LIST_NAMES = ("choice", "choices", "options", "candidates", "选项", "選項")
_ONE_CHOICE = re.compile(r"(?:choice|option|ending|选项|選項)([a-z]|\d\d?)|([a-h])(?:选项|選項)?")
_STOCK_EXAMPLE = """\
from transformers import AutoModelForMultipleChoice, AutoTokenizer

model = "."  # this folder, or its name on the hub
tokenizer, chooser = AutoTokenizer.from_pretrained(model), AutoModelForMultipleChoice.from_pretrained(model)
passage, question, choices = "李明在北京大学工作。", "李明在哪里工作？", ["北京", "上海"]
endings = [question + choice for choice in choices]
inputs = tokenizer([passage] * len(choices), endings, padding=True, return_tensors="pt")
print(choices[chooser(**{name: values[None] for name, values in inputs.items()}).logits.argmax()])"""


@dataclass(frozen=True)
class ChoiceQuestion:
    id: str
    question: str
    passage: str
    choices: tuple[str, ...]
    answer: int | None = None

    def prediction(self, position: int) -> Prediction:
        return {"id": self.id, "question": self.question, "answer": self.choices[position], "choice": position}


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


def _most_relevant_window(passage: list[int], bigrams: set[tuple[int, int]], room: int) -> list[int]:
    """Of a passage that does not fit, the part that shares the most token bigrams with the question and choices."""
    parts = (passage[window.tokens] for window in split_into_windows(len(passage), room, 0.75))
    return max(parts, key=lambda part: len(bigrams.intersection(pairwise(part))))


@dataclass(frozen=True, slots=True)
class _ChoiceSequences(Sequence[Features]):
    """Builds each choice's sequence on demand, so that a training set holds a passage once and not once per choice."""

    feature_encoder: FeatureEncoder
    passage: list[int]
    question: list[int]
    choices: list[list[int]]

    def __len__(self) -> int:
        return len(self.choices)

    def __getitem__(self, index: Any) -> Any:
        return self.feature_encoder.encode(self.passage, self.question + self.choices[index])


class Choice(Kind[ChoiceQuestion]):
    name = "choice"
    auto_class = "AutoModelForMultipleChoice"
    head = ChoiceHead()
    hub_task = "multiple-choice"
    baseline = "word-overlap"
    mistake_headings = ("gold", "predicted", "question")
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
    defaults = TextKind.defaults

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

    def read_predictions(self, file: DataFile, examples: Sequence[ChoiceQuestion]) -> list[Prediction]:
        """`predict`'s lines, CLUE's (`label` counts from 0), or an answer on each line."""
        file = as_records(file, examples)
        finder = file.finder
        name = finder.predicted() or finder.by_name("--predictions", None, (*ANSWER_NAMES, *LABEL_NAMES))
        if name is None and len(finder.names) > 1:
            raise file.sample[0].error(f"found no 'answer' in {quote(file.sample[0].fields)}. Name that column so.")
        predictions = []
        for example, record in match(list(file), examples, self.is_labelled):
            if "question" in record.fields and not repeats(record.text("question").strip(), example.question):
                raise record.error(f"the gold file asks {quote(example.question)} here. Keep the same order.")
            is_position = name in ("label", "prediction") and type(record.fields.get(name or "")) is int
            choices = [""] * len(example.choices) if is_position else example.choices
            position = _position(record, record.text(name or finder.names[0]).strip(), choices)
            predictions.append(example.prediction(position))
        return predictions

    def texts(self, example: ChoiceQuestion) -> list[str]:
        return [text for text in (example.question, example.passage, *example.choices) if text]

    def answer(self, example: ChoiceQuestion) -> str:
        assert example.answer is not None
        return example.choices[example.answer]

    def group(self, example: ChoiceQuestion) -> str:
        return example.passage or example.question

    def input_of(self, example: ChoiceQuestion) -> str:
        return "\t".join([example.question, *example.choices, example.passage])

    def is_labelled(self, example: ChoiceQuestion) -> bool:
        return example.answer is not None

    def label_counts(self, examples: Sequence[ChoiceQuestion]) -> Counter[str]:
        return Counter(_LETTERS[example.answer] for example in examples if example.answer is not None)

    def labels(self, examples: Sequence[ChoiceQuestion]) -> list[str]:
        return list(_LETTERS[: max(len(example.choices) for example in examples)])

    def encode(
        self, examples: Sequence[ChoiceQuestion], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        room = feature_encoder.room(settings.max_length, 2) - len(feature_encoder.separator)
        longest = min(settings.max_question_tokens, room // 4)
        passages = feature_encoder.tokenize([example.passage for example in examples])
        encoded = []
        for example, passage in zip(examples, passages, strict=True):
            whole = [tokens.ids for tokens in feature_encoder.tokenize([example.question, *example.choices])]
            question, *choices = (ids[:longest] for ids in whole)
            bigrams = {pair for ids in whole for pair in pairwise(ids)}
            kept = _most_relevant_window(passage.ids, bigrams, room - len(question) - max(map(len, choices)))
            sequences = _ChoiceSequences(feature_encoder, kept, question + feature_encoder.separator, choices)
            features = sequences[choices.index(max(choices, key=len))]
            features.choices = sequences
            features.truncated = len(kept) < len(passage.ids) or max(map(len, whole)) > longest
            encoded.append([features])
        return encoded

    def tokens_that_always_fit(self, settings: FinetuneSettings) -> int:
        return min(settings.max_question_tokens, super().tokens_that_always_fit(settings) // 4)

    def training_features(
        self,
        examples: Sequence[ChoiceQuestion],
        feature_encoder: FeatureEncoder,
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> tuple[list[Features], dict[str, int]]:
        sequences = []
        for example, (features,) in self.encoded(examples, feature_encoder, settings):
            features.targets = [example.answer]
            sequences.append(features)
        return sequences, {"truncated_texts": sum(features.truncated for features in sequences)}

    def probabilities(self, example: ChoiceQuestion, outputs: Outputs) -> np.ndarray:
        """One for each of this question's choices, which may be fewer than the labels."""
        return outputs[0][1]

    def decode(
        self, example: ChoiceQuestion, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> Prediction:
        ((features, probs),) = outputs
        score = round(float(probs.max()), 4)
        return example.prediction(int(probs.argmax())) | {"score": score, "truncated": features.truncated}

    def stock_example(self, *, paired: bool) -> str:
        return _STOCK_EXAMPLE

    def metric_terms(self, metric: str, example: ChoiceQuestion, prediction: Prediction) -> Iterator[MetricTerm]:
        yield "", prediction["answer"] == self.answer(example), 1  # by text, since a few questions repeat a choice

    def compare(self, example: ChoiceQuestion, prediction: Prediction) -> Comparison:
        gold, predicted = self.answer(example), prediction["answer"]
        return Comparison(gold, predicted, 0 if gold == predicted else 1 + prediction["score"])

    def shown_text(self, example: ChoiceQuestion) -> str:
        return example.question

    def majority(self, train: Sequence[ChoiceQuestion], examples: Sequence[ChoiceQuestion]) -> list[Prediction]:
        """The commonest position among questions with as many choices."""
        counts = Counter((len(example.choices), example.answer) for example in train)
        return [
            example.prediction(max(range(len(example.choices)), key=lambda at: counts[len(example.choices), at]))
            for example in examples
        ]

    def fit_baseline(self, task: "Task", split: str) -> BaselineResult:
        return word_overlap.fit_and_predict(word_overlap.Chooser, task, split)
