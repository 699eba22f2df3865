"""Extractive reading comprehension: the answer is a span of the passage."""

import hashlib
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.readers.columns import ANSWER_NAMES, PASSAGE_NAMES, QUESTION_NAMES, Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks import word_overlap
from chinese_electra.tasks.cmrc_metric import exact_match, f1
from chinese_electra.tasks.features import FeatureEncoder, Features, trim_span
from chinese_electra.tasks.findings import CheckedFile, Finding, finding
from chinese_electra.tasks.heads import SpanHead
from chinese_electra.tasks.kinds.base import BaselineResult, Comparison, Kind, Outputs, Prediction, has_content
from chinese_electra.tasks.metrics import MetricTerm
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable

if TYPE_CHECKING:
    from chinese_electra.tasks.catalog import Task

_GUESS_LENGTHS = (4, 8, 16, 32, 64)
_GUESS_SAMPLE = 1000
_SENTENCE_ENDS = "。！？；!?\n"
_STOCK_EXAMPLE = """\
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

model = "."  # this folder, or its name on the hub
tokenizer, reader = AutoTokenizer.from_pretrained(model), AutoModelForQuestionAnswering.from_pretrained(model)
inputs = tokenizer("李明在哪里工作？", "李明在北京大学工作。", return_tensors="pt")
output = reader(**inputs)
print(inputs.tokens()[output.start_logits.argmax() : output.end_logits.argmax() + 1])"""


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


def _read_answers(record: Record, value: Any) -> list[tuple[str, int | None]]:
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
    head = SpanHead()
    hub_task = "question-answering"
    baseline = "word-overlap"
    mistake_headings = ("gold", "predicted", "question")
    extracts_answers = True
    metrics = ("f1", "em")
    scoring = "CMRC 2018's exact match and F1"
    no_prediction: ClassVar[Prediction] = {
        "id": None,
        "question": "",
        "answer": None,
        "start": None,
        "end": None,
        "score": None,
    }
    defaults: ClassVar[SettingsTable] = {
        "all": {"epochs": 2, "window_overlap": 0.5},
        "tiny": {"empty_windows": 1},  # in short sequences, most windows would hold no answer
    }

    def recognises(self, file: DataFile) -> bool:
        return "qas" in file.finder.names or all(map(file.finder.has, (PASSAGE_NAMES, QUESTION_NAMES, ANSWER_NAMES)))

    def find_columns(self, file: DataFile, *, labelled: bool, paired: bool | None = None) -> Columns:
        finder, given = file.finder, file.columns

        def required(flag: str, name: str | None, usual_names: Sequence[str]) -> str:
            return finder.by_name(flag, name, usual_names) or finder.only(flag, [])

        return Columns(
            required("--text-column", given.text, PASSAGE_NAMES),
            required("--pair-column", given.pair, QUESTION_NAMES),
            required("--label-column", given.label, ANSWER_NAMES) if labelled else None,
        )

    def read(self, file: DataFile, columns: Columns) -> Iterator[Question]:
        assert columns.text and columns.pair
        for index, record in enumerate(file):
            passage = record.text(columns.text)
            value = record.fields.get(columns.label) if columns.label else []
            answers = _read_answers(record, value)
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

    def texts(self, example: Question) -> list[str]:
        return [text for text in (example.question, example.passage) if text]

    def answer(self, example: Question) -> list[str]:
        return sorted(set(example.answers))

    def group(self, example: Question) -> str:
        return example.passage

    def input_of(self, example: Question) -> str:
        return f"{example.question}\t{example.passage}"

    def has_input(self, example: Question) -> bool:
        return has_content(example.question) and has_content(example.passage)

    def is_labelled(self, example: Question) -> bool:
        return bool(example.answers)

    def with_short_passage(self, example: Question, characters: int) -> Question | None:
        """Keep the answer's sentence if it fits, at a random position, so that position does not reveal the answer."""
        if example.span is None or example.span[1] - example.span[0] > characters // 2:
            return None
        passage, (start, end) = example.passage, example.span
        first = max(passage.rfind(mark, 0, start) for mark in _SENTENCE_ENDS) + 1
        ends = (passage.find(mark, end - 1) for mark in _SENTENCE_ENDS)
        stop = min((at + 1 for at in ends if at >= 0), default=len(passage))
        if stop - first <= characters:
            earliest, latest = stop - characters, first
        else:
            earliest, latest = max(end - characters, first), min(start, stop - characters)
        earliest, latest = max(earliest, 0), max(min(latest, len(passage) - characters), 0)
        draw = int.from_bytes(hashlib.sha256(f"{example.question}{start}".encode()).digest()[:8])
        cut = earliest + draw % (latest - earliest + 1)
        return replace(example, passage=passage[cut : cut + characters], span=(start - cut, end - cut))

    def labels(self, examples: Sequence[Question]) -> list[str]:
        return ["start", "end"]

    def encode(
        self, examples: Sequence[Question], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        longest_question = min(settings.max_question_tokens, feature_encoder.room(settings.max_length, 2) // 2)
        questions = feature_encoder.tokenize([example.question for example in examples])
        passages = feature_encoder.tokenize([example.passage for example in examples])
        return [
            feature_encoder.windows(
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
        sequences: list[Features] = []
        too_long = windowed = 0
        sampler = Random(0)
        for example, windows in self.encoded(examples, feature_encoder, settings):
            windowed += len(windows) > 1
            if example.span is None:
                continue
            (start, end), answering, empty = example.span, [], []
            for window in windows:
                first = bisect_right(window.offsets, start, key=lambda offset: offset[1])
                stop = bisect_left(window.offsets, end, key=lambda offset: offset[0])
                if first < stop and window.offsets[0][0] <= start and end <= window.offsets[-1][1]:
                    window.targets = [window.text_start + first, window.text_start + stop - 1]
                    answering.append(window)
                else:
                    window.targets = [feature_encoder.cls_position(window)] * 2
                    empty.append(window)
            if settings.empty_windows is not None:
                empty = sampler.sample(empty, min(settings.empty_windows, len(empty)))
            if answering:
                sequences += answering + empty
            else:
                too_long += 1
        return sequences, {
            "windowed_texts": windowed,
            "offsets_repaired": sum(example.repaired for example in examples),
            "answers_not_in_the_passage": sum(example.span is None for example in examples),
            "answers_in_no_one_window": too_long,
        }

    def soft_targets(
        self,
        example: Question,
        teacher: Outputs,
        windows: Sequence[Features],
        labels: Sequence[str],
        feature_encoder: FeatureEncoder,
    ) -> list[np.ndarray]:
        """The teacher's probabilities go by way of characters. What falls outside a window goes to its `[CLS]`."""
        by_character = np.zeros((2, len(example.passage) + 1))
        for window, probs in teacher:
            edges = np.array([trim_span(example.passage, *offset) for offset in window.offsets], int).reshape(-1, 2)
            for side, characters in enumerate((edges[:, 0], edges[:, 1] - 1)):
                np.maximum.at(by_character[side], characters, probs[side, window.text_start :][: len(edges)])
        before = np.cumsum(by_character, axis=1) - by_character
        found = []
        for window in windows:
            starts, ends = np.array(list(window.offsets), int).reshape(-1, 2).T
            targets = np.zeros((2, len(window.ids)), np.float32)
            targets[:, window.text_start :][:, : len(starts)] = (before[:, ends] - before[:, starts]).clip(min=0)
            targets[:, feature_encoder.cls_position(window)] = (1 - targets.sum(1)).clip(min=0)
            found.append(targets / targets.sum(1, keepdims=True))
        return found

    def decode(
        self, example: Question, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> Prediction:
        """The likeliest span of any window. A window without the answer puts its probability on `[CLS]`."""
        best, span = 0.0, (0, 0)
        for window, probs in outputs:
            if not window.offsets:
                continue
            starts, ends = probs[:, window.text_start : window.text_start + len(window.offsets)]
            joint = np.tril(np.triu(np.outer(starts, ends)), settings.max_answer_tokens - 1)
            first, last = divmod(int(joint.argmax()), len(ends))
            if joint[first, last] > best:
                best, span = float(joint[first, last]), (window.offsets[first][0], window.offsets[last][1])
        start, end = trim_span(example.passage, *span)
        answer = {"answer": example.passage[start:end], "start": start, "end": end, "score": round(best, 4)}
        return {"id": example.id, "question": example.question, **answer}

    def stock_example(self, *, paired: bool) -> str:
        return _STOCK_EXAMPLE

    def metric_terms(self, metric: str, example: Question, prediction: Prediction) -> list[MetricTerm]:
        rule = exact_match if metric == "em" else f1
        return [("", 0 if prediction["answer"] is None else rule(prediction["answer"], example.answers), 1)]

    def compare(self, example: Question, prediction: Prediction) -> Comparison:
        answer = prediction["answer"]
        shortfall = 0 if exact_match(answer, example.answers) else 1 - f1(answer, example.answers)
        return Comparison(example.answers[0], answer, shortfall * (1 + prediction["score"]))

    def shown_text(self, example: Question) -> str:
        return example.question

    def majority(self, train: Sequence[Question], examples: Sequence[Question]) -> list[Prediction]:
        """The start of the passage, at the length that scores best on train.

        F1 gives any span some credit, so even an untrained head would beat a guess such as the commonest answer.
        """
        sample = train[:: len(train) // _GUESS_SAMPLE + 1]
        length = max(_GUESS_LENGTHS, key=lambda n: sum(f1(each.passage[:n], each.answers) for each in sample))
        return [{"id": example.id, "answer": example.passage[:length]} for example in examples]

    def fit_baseline(self, task: "Task", split: str) -> BaselineResult:
        return word_overlap.fit_and_predict(word_overlap.SpanFinder, task, split)

    def check(self, checked: CheckedFile) -> Iterator[Finding]:
        misplaced, absent, unplaced = [], [], []
        for item in checked.rows:
            passage = item.example.passage
            for text, start in _read_answers(item.record, item.record.fields.get(checked.columns.label or "")):
                if text.strip() not in passage:
                    absent.append(checked.place(item.record, quote(text)))
                elif start is None:
                    if passage.count(text.strip()) > 1:
                        unplaced.append(checked.place(item.record, quote(text)))
                elif start < 0 or not passage.startswith(text, start):
                    there = quote(passage[max(start, 0) :][: len(text)])
                    found = f"{quote(text)} is not at {start}, where there is {there}"
                    misplaced.append(checked.place(item.record, found))
        yield from finding(
            "bad_spans",
            "warning",
            misplaced,
            "Answers that are not at their answer_start",
            "Unless another answer is in place, the nearest occurrence is trained on. Offsets count characters from 0.",
        )
        lost = sum(example.span is None for example in checked.examples)
        yield from finding(
            "absent_answers",
            "warning",
            absent,
            f"Answers that are not in their passage (leaving {lost:,} of the questions with none to train on)",
            "They still count in scoring. Copy each answer from its passage exactly.",
        )
        yield from finding(
            "missing_offsets",
            "note",
            unplaced,
            "Answers without an answer_start that occur more than once in their passage",
            "The first occurrence is trained on. Add answer_start to choose another.",
        )
        named = [item for item in checked.items if item.record.fields.get("id") not in (None, "")]
        uses = Counter(item.example.id for item in named)
        yield from finding(
            "repeated_ids",
            "warning",
            [checked.place(item.record, quote(item.example.id)) for item in named if uses[item.example.id] > 1],
            "Questions that share an id",
            "`score` matches answers by id. Give each question its own.",
        )
