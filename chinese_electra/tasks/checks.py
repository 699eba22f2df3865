"""The checks of a labelled file that need no tokenizer: faulty rows, labels, repeats and leaks into dev."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import Columns, fold
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.findings import CheckedExample, CheckedFile, Finding, Place, finding, share
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.own_files import holds_no_classes
from chinese_electra.text.letters import text_key


def read_all(file: DataFile, kind: Kind, columns: Columns) -> CheckedFile:
    """Read a file as `finetune` does, but keep each example's place, and go on past a bad record."""
    checked = CheckedFile(file, kind, columns)
    for record, outcome in _outcomes(file, kind, columns):
        if isinstance(outcome, UserError):
            if (salvaged := kind.salvage(checked, record)) is None:
                checked.bad_rows.append(checked.refusal(record, outcome))
                continue
            outcome = salvaged
        if kind.is_labelled(outcome):
            checked.items.append(CheckedExample(outcome, record))
        else:
            shown = [record.fields.get(name) for name in (columns.label, columns.pair, columns.text) if name]
            checked.unlabelled.append(checked.place(record, quote(shown)))
    merged = kind.merged([item.example for item in checked.items])
    checked.rows = checked.items
    checked.items = [CheckedExample(example, checked.rows[index].record) for index, example in merged.items()]
    checked.unlabelled += [checked.place(record, "no annotation") for record in file.unannotated]
    if not checked.items:
        if bad := checked.bad_rows:
            raise UserError(f"{bad[0].file}, {bad[0].place}: {bad[0].found}")
        raise UserError(f"{file.path}: no row has both {columns.text!r} and {columns.label!r}. Check those columns.")
    return checked


def _outcomes(file: DataFile, kind: Kind, columns: Columns) -> Iterator[tuple[Record, Any]]:
    """Each record with its example, or with the kind's refusal. A fault of the format itself is raised."""
    source, pending = iter(file), list[Record]()

    def tracked() -> Iterator[Record]:
        for record in source:
            pending.append(record)
            yield record

    while True:
        try:
            for example in kind.read(file.narrowed_to(tracked()), columns):
                yield pending.pop(), example
            return
        except UserError as error:
            if not pending:
                raise
            yield pending.pop(), error


def check_rows(checked: CheckedFile) -> Iterator[Finding]:
    yield from finding(
        "bad_rows", "error", checked.bad_rows, "Rows that cannot be read", "Correct them: finetune stops at the first."
    )
    yield from finding(
        "left_out", "warning", checked.unlabelled, "Rows without a text or a label", "They are left out. Complete them."
    )
    damaged = [
        checked.place(item.record, quote(text[max(text.index("\ufffd") - 10, 0) :]))
        for item in checked.items
        if "\ufffd" in (text := " ".join(checked.kind.texts(item.example)))
    ]
    yield from finding(
        "damaged_text",
        "warning",
        damaged,
        "Rows with U+FFFD, which stands for characters lost in a change of encoding",
        "Export the data again from its source, as UTF-8.",
    )
    yield from checked.kind.check(checked)


def check_labels(checked: CheckedFile) -> Iterator[Finding]:
    if not checked.kind.has_named_labels:
        yield from checked.kind.check_training_data(checked)
        return
    counts, first = checked.kind.label_counts(checked.examples), _first_places(checked)
    rare = [first[label] for label, count in counts.items() if count == 1]
    if holds_no_classes(counts):
        message = f"{checked.columns.label!r} holds no classes. Values that occur only once"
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
    yield from checked.kind.check_training_data(checked)


def check_dev_labels(train: CheckedFile, dev: CheckedFile) -> Iterator[Finding]:
    if train.kind.has_named_labels:
        known = train.kind.label_counts(train.examples)
        unseen = [place for label, place in _first_places(dev).items() if label not in known]
        stops_training = set(train.kind.labels(train.examples)).isdisjoint(train.kind.labels(dev.examples))
        yield from finding(
            "unseen_labels",
            "error" if stops_training else "warning",
            unseen,
            f"Labels that are not in {train.file.path}",
            "They can never be predicted. Use the same names in both files, or add examples to train.",
        )


def _first_places(checked: CheckedFile) -> dict[str, Place]:
    places: dict[str, Place] = {}
    for item in checked.items:
        for label in checked.kind.label_counts([item.example]):
            if label not in places:
                places[label] = checked.place(item.record, quote(label))
    return places


def _spelling(label: str) -> str:
    """`fold` drops hyphens, but one at either end has a meaning, as in -1 or A-."""
    prefix, suffix = ("-" if edge == "-" else "" for edge in (label[:1], label[-1:]))
    return prefix + fold(label).rstrip(".。") + suffix


def check_repeats(checked: CheckedFile) -> Iterator[Finding]:
    repeated = [items for items in checked.by_input.values() if len(items) > 1]
    copies = [
        checked.place(item.record, f"{_shown(checked, item)}, as at {first.record.place}")
        for item in checked.items
        if (first := checked.by_input[checked.kind.input_of(item.example)][0]) is not item
    ]
    yield from finding(
        "duplicates",
        "note",
        copies,
        f"Rows that repeat an earlier row's input ({share(len(copies), len(checked.items))})",
        "They weigh more in training and in scores. Delete them, unless that is meant.",
    )
    conflicts = []
    for first, *others in repeated:
        answer = checked.kind.answer(first.example)
        if other := next((item for item in others if checked.kind.answer(item.example) != answer), None):
            here, there = quote(checked.kind.answer(other.example)), quote(answer)
            conflicts.append(
                checked.place(other.record, f"{_shown(checked, other)} has {here}; {first.record.place}, {there}")
            )
    yield from finding(
        "conflicts",
        "warning",
        conflicts,
        "Inputs that occur with different labels",
        "Choose one label for each. If another column tells them apart, add it with --pair-column."
        if not checked.columns.pair and not checked.kind.labels_are_offsets
        else "No model can get them all right. Choose one answer for each.",
    )


def check_leaks(train: CheckedFile, dev: CheckedFile) -> Iterator[Finding]:
    """Each dev row counts once, as the closest kind of match that it has in train."""
    kind = train.kind
    exact = {text: items[0] for text, items in train.by_input.items()}
    near = {_sorted_keys(train, item): item for item in reversed(exact.values())}
    grouped = {text_key(kind.group(item.example)): item for item in reversed(exact.values())}
    leaks, near_leaks, shared = list[Place](), list[Place](), list[Place]()
    for item in dev.items:
        if match := exact.get(kind.input_of(item.example)):
            found = leaks
        elif match := near.get(_sorted_keys(dev, item)):
            found = near_leaks
        elif match := grouped.get(text_key(kind.group(item.example))):
            found = shared
        else:
            continue
        found.append(dev.place(item.record, f"{_shown(dev, item)}, as at {train.file.path}, {match.record.place}"))
    remedy = "They flatter the score. Delete them from one of the files."
    for check, places, what in (
        ("leaks", leaks, "are also in train"),
        ("near_leaks", near_leaks, "differ from a row of train only in spaces, punctuation, case or order"),
        ("shared_passages", shared, "ask about a passage that is also in train"),
    ):
        yield from finding(
            check, "warning", places, f"Dev rows that {what} ({share(len(places), len(dev.items))})", remedy
        )


def _sorted_keys(checked: CheckedFile, item: CheckedExample) -> tuple[str, ...]:
    """Equal for a pair and its reverse."""
    return tuple(sorted(map(text_key, checked.kind.texts(item.example))))


def _shown(checked: CheckedFile, item: CheckedExample) -> str:
    return quote(" | ".join(checked.kind.texts(item.example)))
