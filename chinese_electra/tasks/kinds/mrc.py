"""Extractive reading comprehension: the answer is a span of the passage."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, ClassVar

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.readers.columns import ANSWER_NAMES, PASSAGE_NAMES, QUESTION_NAMES, Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.features import FeatureEncoder, Features, trim_span
from chinese_electra.tasks.kinds.base import Kind, Prediction, is_visible
from chinese_electra.tasks.metrics import MetricTerm, exact_match, f1
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable

_GUESS_LENGTHS = (4, 8, 16, 32, 64)
_GUESS_SAMPLE = 1000


@dataclass(frozen=True)
class Question:
    id: str
    question: str
    passage: str
    answers: tuple[str, ...] = ()
    span: tuple[int, int] | None = None
    """The characters to train on. None if no answer occurs in the passage."""
    repaired: bool = False
    """Whether the file's offset was wrong."""
    row_ids: tuple[str, ...] = field(default=(), compare=False)
    """Where a file has a row for each answer, the ids of this question's rows."""


def read_answers(record: Record, value: Any) -> list[tuple[str, int | None]]:
    """Every answer with its offset as the file gives it, right or wrong."""
    if isinstance(value, dict) and isinstance(value.get("text"), list):  # as `datasets` stores SQuAD
        starts = value["answer_start"] if isinstance(value.get("answer_start"), list) else []
        starts = starts + [None] * len(value["text"])
        value = [{"text": text, "answer_start": start} for text, start in zip(value["text"], starts, strict=False)]
    answers = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and "text" not in item:
            raise record.error(f"an answer needs a 'text'; found {quote(item)}. Add it.")
        holder = item if isinstance(item, dict) else record.fields
        text = record.as_text(item["text"] if isinstance(item, dict) else item, "answer")
        start = holder.get("answer_start")
        if text.strip():
            answers.append((text, None if start in (None, "") else record.as_offset(start)))
    return answers


def _locate(passage: str, answers: Sequence[tuple[str, int | None]]) -> tuple[tuple[int, int] | None, bool]:
    """The first answer whose offset is right; failing that, the occurrence nearest to an offset."""
    for text, start in answers:
        if start is not None and start >= 0 and passage.startswith(text, start):
            return trim_span(passage, start, start + len(text)), False
    for text, start in answers:
        if spans := [match.span() for match in re.finditer(re.escape(text.strip()), passage)]:
            distances = [abs(found - (start or 0)) for found, _ in spans]
            return spans[distances.index(min(distances))], start is not None
    return None, False


class Mrc(Kind[Question]):
    name = "mrc"
    auto_class = "AutoModelForQuestionAnswering"
    predicts = "span"
    metrics = ("f1", "em")
    scoring = "CMRC 2018's exact match and F1"
    no_prediction: ClassVar[Prediction] = {"id": None, "question": ""} | dict.fromkeys(
        ("answer", "start", "end", "score")
    )
    defaults: ClassVar[SettingsTable] = {
        "all": {"epochs": 2, "window_overlap": 0.5},
        "tiny": {"empty_windows": 1},  # in short rows, most windows would hold no answer
    }

    def recognises(self, file: DataFile) -> bool:
        return "qas" in file.finder.names or all(map(file.finder.has, (PASSAGE_NAMES, QUESTION_NAMES, ANSWER_NAMES)))

    def find_columns(self, file: DataFile, *, labelled: bool, paired: bool | None = None) -> Columns:
        finder, given = file.finder, file.columns
        return Columns(
            finder.by_name("--text-column", given.text, PASSAGE_NAMES) or finder.only("--text-column", []),
            finder.by_name("--pair-column", given.pair, QUESTION_NAMES) or finder.only("--pair-column", []),
            finder.by_name("--label-column", given.label, ANSWER_NAMES) or finder.only("--label-column", [])
            if labelled
            else None,
        )

    def read(self, file: DataFile, columns: Columns) -> Iterator[Question]:
        assert columns.text and columns.pair
        for index, record in enumerate(file):
            passage = record.text(columns.text)
            value = record.fields.get(columns.label) if columns.label else []
            answers = read_answers(record, value)
            name = record.id or str(index)
            texts = tuple(text for text, _ in answers)
            row_ids = (name,) if answers and not isinstance(value, list | dict) else ()
            yield Question(name, record.text(columns.pair), passage, texts, *_locate(passage, answers), row_ids)

    def merged(self, examples: list[Question]) -> dict[int, Question]:
        """Rows with one answer each, to one question on one passage, give its accepted answers."""
        merged: dict[int, Question] = {}
        firsts: dict[tuple[str, str], int] = {}
        for index, example in enumerate(examples):
            at = firsts.setdefault((example.question.strip(), example.passage), index) if example.row_ids else index
            if (first := merged.setdefault(at, example)) is not example:
                answers = tuple(dict.fromkeys(first.answers + example.answers))
                trained_on = first if first.span else replace(example, id=first.id)
                merged[at] = replace(trained_on, answers=answers, row_ids=first.row_ids + example.row_ids)
        return merged

    def has_input(self, example: Question) -> bool:
        return is_visible(example.question) and is_visible(example.passage)

    def is_labelled(self, example: Question) -> bool:
        return bool(example.answers)

    def read_predictions(self, file: DataFile, examples: Sequence[Question]) -> list[Prediction]:
        """Matched by id. As in the official script, a question without a prediction scores 0."""
        answers: dict[str, str] = {}
        key = file.sample[0].key_name
        # In the official form the names are ids, which may be anything.
        column = (file.finder.predicted() if key else None) or "answer"
        for record in file:
            if column in record.fields:
                answers[record.id or record.text(key or "id")] = record.text(column)
            else:
                answers |= {name: record.text(name) for name in record.fields}
        examples = [example for example in examples if self.is_labelled(example)]
        for example in examples:
            if answered := [name for name in example.row_ids if name in answers]:
                answers[example.id] = answers[answered[0]]
        ids = Counter(example.id for example in examples)
        repeated, count = ids.most_common(1)[0]
        if count > 1:
            raise UserError(f"{count} gold questions have the id {quote(repeated)}. Give each its own.")
        if (missing := len(ids.keys() - answers.keys())) == len(ids):
            raise UserError(f"{file.path} answers none of the gold file's ids, such as {quote(repeated)}. Check both.")
        if missing:
            logger.log(NOTICE, f"{missing:,} of {len(ids):,} questions have no prediction, and score 0.")
        return [{"answer": answers.get(example.id)} for example in examples]

    def labels(self, examples: Sequence[Question]) -> list[str]:
        return ["start", "end"]

    def encode(
        self, examples: Sequence[Question], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        longest_question = min(settings.max_question_tokens, feature_encoder.room(settings.max_length, 2) // 2)
        questions = feature_encoder.tokenize([example.question for example in examples])
        passages = feature_encoder.tokenize([example.passage for example in examples])
        return [
            feature_encoder.window_features(
                passage, settings.max_length, settings.window_overlap, question.ids[:longest_question]
            )
            for question, passage in zip(questions, passages, strict=True)
        ]

    def training_features(
        self,
        examples: Sequence[Question],
        feature_encoder: FeatureEncoder,
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> tuple[list[Features], dict[str, int]]:
        rows: list[Features] = []
        too_long = windowed = 0
        sampler = Random(0)
        for example, group in self.encoded(examples, feature_encoder, settings):
            windowed += len(group) > 1
            if example.span is None:
                continue
            answering, empty = [], []
            for row in group:
                first = bisect_right(row.offsets, example.span[0], key=lambda offset: offset[1])
                stop = bisect_left(row.offsets, example.span[1], key=lambda offset: offset[0])
                if first < stop and row.offsets[0][0] <= example.span[0] and example.span[1] <= row.offsets[-1][1]:
                    row.targets = [row.first + first, row.first + stop - 1]
                    answering.append(row)
                else:
                    row.targets = [feature_encoder.cls_position(row)] * 2
                    empty.append(row)
            if settings.empty_windows is not None:
                empty = sampler.sample(empty, min(settings.empty_windows, len(empty)))
            too_long += not answering
            rows += answering + empty if answering else []
        return rows, {
            "windowed_texts": windowed,
            "offsets_repaired": sum(example.repaired for example in examples),
            "answers_not_in_the_passage": sum(example.span is None for example in examples),
            "answers_in_no_one_window": too_long,
        }

    def decode(
        self,
        example: Question,
        outputs: Sequence[tuple[Features, np.ndarray]],
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> Prediction:
        """The likeliest span of any window. A window without the answer spends its probability on `[CLS]`."""
        best, span = 0.0, (0, 0)
        for row, probabilities in outputs:
            if not row.offsets:
                continue
            starts, ends = probabilities[:, row.first : row.first + len(row.offsets)]
            joint = np.tril(np.triu(np.outer(starts, ends)), settings.max_answer_tokens - 1)
            first, last = divmod(int(joint.argmax()), len(ends))
            if joint[first, last] > best:
                best, span = float(joint[first, last]), (row.offsets[first][0], row.offsets[last][1])
        start, end = trim_span(example.passage, *span)
        answer = {"answer": example.passage[start:end], "start": start, "end": end, "score": round(best, 4)}
        return {"id": example.id, "question": example.question, **answer}

    def metric_terms(self, metric: str, example: Question, prediction: Prediction) -> list[MetricTerm]:
        rule = exact_match if metric == "em" else f1
        return [("", 0 if prediction["answer"] is None else rule(prediction["answer"], example.answers), 1)]

    def majority(self, train: Sequence[Question], examples: Sequence[Question]) -> list[Prediction]:
        """The passage's opening, at the length that suits train. F1 gives any span some credit, so a guess that is
        no span, such as the commonest answer, is beaten even by an untrained head."""
        sample = train[:: len(train) // _GUESS_SAMPLE + 1]
        length = max(_GUESS_LENGTHS, key=lambda n: sum(f1(each.passage[:n], each.answers) for each in sample))
        return [{"id": example.id, "answer": example.passage[:length]} for example in examples]

    def group(self, example: Question) -> str:
        return example.passage

    def input_of(self, example: Question) -> str:
        return f"{example.question}\t{example.passage}"
