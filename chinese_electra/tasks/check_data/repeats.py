"""The same input twice: within a file, where it may carry another label, and in both train and dev."""

from collections.abc import Iterator
from typing import Any

from chinese_electra.readers.records import quote
from chinese_electra.tasks.check_data.findings import Finding, Place, answer_of, finding, share, texts_of
from chinese_electra.tasks.check_data.reading import Item, Reading
from chinese_electra.text.letters import text_key


def check_repeats(reading: Reading) -> Iterator[Finding]:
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


def check_leaks(train: Reading, dev: Reading) -> Iterator[Finding]:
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


def _shown(item: Item) -> str:
    return quote(" | ".join(texts_of(item.example)))
