"""Pair the records of a file of predictions with the gold examples: by id where both have ids, else by position."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record


def as_records(file: DataFile, examples: Sequence[Any]) -> DataFile:
    """One JSON object from id to prediction becomes a record for each id. Any other file stays as it is."""
    only, ids = file.sample[0], {example.id for example in examples}
    if (
        file.format != "json"
        or len(file.sample) > 1
        or not all(name in ids or name.isdecimal() for name in only.fields)
    ):
        return file
    records = [replace(only, fields={"id": name, "prediction": value}) for name, value in only.fields.items()]
    return file.made_of(records) if records else file


def match(
    records: Sequence[Record], examples: Sequence[Any], is_labelled: Callable[[Any], bool]
) -> list[tuple[Any, Record]]:
    """Each labelled example with its record, whether or not the unlabelled ones were predicted too."""
    labelled = list(filter(is_labelled, examples))
    filled = [record for record in records if not record.is_blank]
    by_id = {record.id: record for record in filled}
    if None not in by_id and len(by_id) == len(filled):
        wanted = [example.id for example in labelled]
        if len(set(wanted)) == len(wanted) and by_id.keys() >= set(wanted):
            return [(example, by_id[example.id]) for example in labelled]
        for first in (0, 1):  # ids that count the rows, as in CLUE's submissions
            counted = [str(number) for number in range(first, first + len(filled))]
            if by_id.keys() == set(counted):
                records = filled = [by_id[number] for number in counted]
    # `predict` answers even a blank row, which a gold file's reading leaves out.
    with_text = [record for record in filled if record.fields.get("text", record.fields.get("question")) != ""]
    gold_with_text = [example for example in examples if getattr(example, "text", None) != ""]
    for guesses, gold in product((records, filled, with_text), (examples, gold_with_text, labelled)):
        if len(guesses) == len(gold):
            return [pair for pair in zip(gold, guesses, strict=True) if is_labelled(pair[0])]
    raise UserError(
        f"{records[0].path} holds {len(filled):,} predictions and the gold file {len(examples):,} examples. "
        "Give one prediction for each, in the same order or under the gold's `id`."
    )
