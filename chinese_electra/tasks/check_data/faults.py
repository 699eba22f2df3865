"""Faults of single rows: unreadable, unlabelled, damaged, or with spans that do not fit their text."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from chinese_electra.readers.records import quote
from chinese_electra.tasks.check_data.findings import Finding, Place, finding, texts_of
from chinese_electra.tasks.check_data.reading import Reading
from chinese_electra.tasks.kinds.mrc import read_answers


def check_rows(reading: Reading) -> Iterator[Finding]:
    yield from finding(
        "bad_rows", "error", reading.bad_rows, "Rows that cannot be read", "Correct them: finetune stops at the first."
    )
    yield from finding(
        "left_out", "warning", reading.unlabelled, "Rows without a text or a label", "They are left out. Complete them."
    )
    damaged = [
        reading.place(item.record, quote(text[max(text.index("\ufffd") - 10, 0) :]))
        for item in reading.items
        if "\ufffd" in (text := " ".join(texts_of(item.example)))
    ]
    yield from finding(
        "damaged_text",
        "warning",
        damaged,
        "Rows with U+FFFD, which stands for characters lost in a change of encoding",
        "Export the data again from its source, as UTF-8.",
    )
    if reading.kind.predicts == "token":
        yield from _check_entities(reading)
    if reading.kind.predicts == "span":
        yield from _check_answers(reading)


def _check_entities(reading: Reading) -> Iterator[Finding]:
    yield from finding(
        "bad_spans",
        "error",
        reading.bad_spans,
        "Entities that do not fit their text",
        "Correct them: finetune stops at the first. Offsets count characters from 0, and ends are exclusive.",
    )
    overlaps = [reading.place(item.record, found) for item in reading.items if (found := _overlap(item.example))]
    yield from finding(
        "overlapping_entities",
        "warning",
        overlaps,
        "Texts with entities that overlap",
        "A token takes one tag, so only the first is trained on, and all are scored. Keep one of them.",
    )
    path = str(reading.file.path)
    yield from finding(
        "broken_tags",
        "warning",
        [Place(path, place, quote(tags)) for item in reading.items for place, tags in item.record.broken_tags],
        "Entities whose tags break the scheme, such as an I- that continues nothing",
        "Each is read as an entity, as conlleval reads it. Check where it should begin and end.",
    )


def _overlap(example: Any) -> str | None:
    for first, second in pairwise(example.entities):  # sorted, so if any two overlap then two neighbours do
        if second[0] < first[1]:
            return " and ".join(f"{quote(example.text[a:b])} {quote([a, b, kind])}" for a, b, kind in (first, second))
    return None


def _check_answers(reading: Reading) -> Iterator[Finding]:
    wrong, absent, unplaced = [], [], []
    for item in reading.rows:
        passage = item.example.passage
        for text, start in read_answers(item.record, item.record.fields.get(reading.columns.label or "")):
            if text.strip() not in passage:
                absent.append(reading.place(item.record, quote(text)))
            elif start is None:
                if passage.count(text.strip()) > 1:
                    unplaced.append(reading.place(item.record, quote(text)))
            elif start < 0 or not passage.startswith(text, start):
                there = quote(passage[max(start, 0) :][: len(text)])
                wrong.append(reading.place(item.record, f"{quote(text)} is not at {start}, where there is {there}"))
    yield from finding(
        "bad_spans",
        "warning",
        wrong,
        "Answers that are not at their answer_start",
        "Unless another answer is in place, the nearest occurrence is trained on. Offsets count characters from 0.",
    )
    lost = sum(example.span is None for example in reading.examples)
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
    named = [item for item in reading.items if item.record.fields.get("id") not in (None, "")]
    uses = Counter(item.example.id for item in named)
    yield from finding(
        "repeated_ids",
        "warning",
        [reading.place(item.record, quote(item.example.id)) for item in named if uses[item.example.id] > 1],
        "Questions that share an id",
        "`score` matches answers by id. Give each question its own.",
    )
