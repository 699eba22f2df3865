"""The checks of a labelled file that need no tokenizer: faulty rows, labels, repeats and leaks into dev."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from chinese_electra.readers.columns import fold
from chinese_electra.readers.records import quote
from chinese_electra.tasks.findings import (
    CheckedExample,
    CheckedFile,
    Finding,
    Place,
    answer_of,
    finding,
    share,
    texts_of,
)
from chinese_electra.tasks.kinds.mrc import read_answers
from chinese_electra.tasks.own_files import holds_no_classes
from chinese_electra.text.letters import text_key

# --- Faults of single rows: unreadable, unlabelled, damaged, or with spans that do not fit their text.


def check_rows(reading: CheckedFile) -> Iterator[Finding]:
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


def _check_entities(reading: CheckedFile) -> Iterator[Finding]:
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


def _check_answers(reading: CheckedFile) -> Iterator[Finding]:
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


# --- Labels that cannot be learnt, are misspelt, or are written in the text.

_FEWEST_GIVEAWAYS = 3
_GIVEAWAY_PRECISION = 0.95


def check_labels(reading: CheckedFile) -> Iterator[Finding]:
    if reading.kind.predicts not in ("row", "token"):
        return
    counts, first = reading.kind.label_counts(reading.examples), first_places(reading)
    rare = [first[label] for label, count in counts.items() if count == 1]
    if holds_no_classes(counts):
        message = f"{reading.columns.label!r} holds no classes. Values that occur only once"
        yield from finding("no_classes", "error", rare[:5], message, "Choose with --label-column.", len(rare))
        return
    yield from finding(
        "rare_labels", "warning", rare, "Labels that occur only once", "Look for a typing error, or a row of totals."
    )
    spellings = Counter(map(_spelling, counts))
    yield from finding(
        "similar_labels",
        "warning",
        [first[label] for label in sorted(counts, key=_spelling) if spellings[_spelling(label)] > 1],
        "Labels that differ from another only in case, width, spaces or a full stop",
        "Each is a class of its own. Spell them alike.",
    )
    if len(counts) < (2 if reading.kind.predicts == "row" else 1):
        found = [*first.values()] or [reading.place(reading.items[0].record, "no entities")]
        message = f"Rows, all with {'one and the same label' if counts else 'no entity'}"
        remedy = "There is nothing to learn. Check --label-column and --kind."
        yield from finding("one_label", "warning", found, message, remedy, len(reading.items))
    elif reading.kind.predicts == "row":
        yield from _check_giveaways(reading, counts)


def check_dev_labels(train: CheckedFile, dev: CheckedFile) -> Iterator[Finding]:
    if train.kind.predicts in ("row", "token"):
        known, wanted = train.kind.label_counts(train.examples), first_places(dev)
        unseen = [place for label, place in wanted.items() if label not in known]
        yield from finding(
            "unseen_labels",
            "error" if train.kind.predicts == "row" and len(unseen) == len(wanted) else "warning",
            unseen,
            f"Labels that are not in {train.file.path}",
            "They can never be predicted. Use the same names in both files, or add examples to train.",
        )


def first_places(reading: CheckedFile) -> dict[str, Place]:
    places: dict[str, Place] = {}
    for item in reading.items:
        for label in reading.kind.label_counts([item.example]):
            if label not in places:
                places[label] = reading.place(item.record, quote(label))
    return places


def _spelling(label: str) -> str:
    return "-" * label.startswith("-") + fold(label).rstrip(".。") + "-" * label.endswith("-")


def _check_giveaways(reading: CheckedFile, counts: Counter[str]) -> Iterator[Finding]:
    """A label gives itself away if half of its texts hold it, and hardly any others do."""
    texts = ["\n".join(texts_of(example)) for example in reading.examples]
    patterns = {label: _mention(label) for label in counts if counts[label] >= _FEWEST_GIVEAWAYS}
    marked: dict[str, list[int]] = {label: [] for label in patterns}
    for index, example in enumerate(reading.examples):
        if example.label in patterns and patterns[example.label].search(texts[index]):
            marked[example.label].append(index)
    rows = [
        index
        for label, own in marked.items()
        if len(own) >= max(counts[label] / 2, _FEWEST_GIVEAWAYS)
        and len(own) >= _GIVEAWAY_PRECISION * sum(bool(patterns[label].search(text)) for text in texts)
        for index in own
    ]
    yield from finding(
        "label_in_text",
        "warning",
        [
            reading.place(reading.items[at].record, f"{quote(reading.examples[at].label)} in {quote(texts[at])}")
            for at in sorted(rows)
        ],
        "Texts that hold their own label, which texts of other labels hardly ever do",
        "The model will copy it. Unless new texts hold it too, remove it, or check --text-column.",
    )


def _mention(label: str) -> re.Pattern[str]:
    """A number or a single character is a mention only where it stands apart."""
    if len(label) > 1 and not label.isascii():
        return re.compile(re.escape(label))
    apart = r"\w" if len(label) == 1 or label.isdecimal() else "A-Za-z"
    return re.compile(f"(?<![{apart}]){re.escape(label)}(?![{apart}])", re.IGNORECASE)


# --- The same input twice: within a file, where it may carry another label, and in both train and dev.


def check_repeats(reading: CheckedFile) -> Iterator[Finding]:
    repeated = [items for items in reading.by_input.values() if len(items) > 1]
    copies = [
        reading.place(item.record, f"{_shown(item)}, as at {first.record.place}")
        for item in reading.items
        if (first := reading.by_input[reading.kind.input_of(item.example)][0]) is not item
    ]
    yield from finding(
        "duplicates",
        "note",
        copies,
        f"Rows that repeat an earlier row's input ({share(len(copies), len(reading.items))})",
        "They weigh more in training and in scores. Delete them, unless that is meant.",
    )
    conflicts = []
    for first, *others in repeated:
        answer = answer_of(first.example)
        if other := next((item for item in others if answer_of(item.example) != answer), None):
            here, there = quote(answer_of(other.example)), quote(answer)
            conflicts.append(reading.place(other.record, f"{_shown(other)} has {here}; {first.record.place}, {there}"))
    yield from finding(
        "conflicts",
        "warning",
        conflicts,
        "Inputs that occur with different labels",
        "Choose one label for each. If another column tells them apart, add it with --pair-column."
        if reading.kind.predicts == "row" and not reading.columns.pair
        else "No model can get them all right. Choose one answer for each.",
    )


def check_leaks(train: CheckedFile, dev: CheckedFile) -> Iterator[Finding]:
    """Each dev row counts once, under its closest likeness to a row of train."""
    kind = train.kind
    exact = {text: items[0] for text, items in train.by_input.items()}
    near = {_bare(item.example): item for item in reversed(exact.values())}
    grouped = {text_key(kind.group(item.example)): item for item in reversed(exact.values())}
    leaks, near_leaks, shared = list[Place](), list[Place](), list[Place]()
    for item in dev.items:
        if twin := exact.get(kind.input_of(item.example)):
            found = leaks
        elif twin := near.get(_bare(item.example)):
            found = near_leaks
        elif twin := grouped.get(text_key(kind.group(item.example))):
            found = shared
        else:
            continue
        found.append(dev.place(item.record, f"{_shown(item)}, as at {train.file.path}, {twin.record.place}"))
    remedy = "They flatter the score. Delete them from one of the files."
    for check, places, what in (
        ("leaks", leaks, "are also in train"),
        ("near_leaks", near_leaks, "differ from a row of train only in spaces, punctuation, case or order"),
        ("shared_passages", shared, "ask about a passage that is also in train"),
    ):
        yield from finding(
            check, "warning", places, f"Dev rows that {what} ({share(len(places), len(dev.items))})", remedy
        )


def _bare(example: Any) -> tuple[str, ...]:
    """A pair is the same either way round."""
    return tuple(sorted(map(text_key, texts_of(example))))


def _shown(item: CheckedExample) -> str:
    return quote(" | ".join(texts_of(item.example)))
