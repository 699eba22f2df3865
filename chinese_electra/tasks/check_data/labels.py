"""Labels that cannot be learnt, are misspelt, or are written in the text."""

import re
from collections import Counter
from collections.abc import Iterator

from chinese_electra.readers.columns import fold
from chinese_electra.readers.records import quote
from chinese_electra.tasks.check_data.findings import Finding, Place, finding, texts_of
from chinese_electra.tasks.check_data.reading import Reading
from chinese_electra.tasks.own_files import holds_no_classes

_FEWEST_GIVEAWAYS = 3
_GIVEAWAY_PRECISION = 0.95


def check_labels(reading: Reading) -> Iterator[Finding]:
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


def check_dev_labels(train: Reading, dev: Reading) -> Iterator[Finding]:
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


def first_places(reading: Reading) -> dict[str, Place]:
    places: dict[str, Place] = {}
    for item in reading.items:
        for label in reading.kind.label_counts([item.example]):
            if label not in places:
                places[label] = reading.place(item.record, quote(label))
    return places


def _spelling(label: str) -> str:
    return "-" * label.startswith("-") + fold(label).rstrip(".。") + "-" * label.endswith("-")


def _check_giveaways(reading: Reading, counts: Counter[str]) -> Iterator[Finding]:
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
