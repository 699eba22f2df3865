"""Every text of a file, labelled or not, without knowing its task. This is what is kept out of a corpus."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.detection import detect
from chinese_electra.readers.finding import local_file, members_of
from chinese_electra.readers.formats import brat
from chinese_electra.readers.formats.framing import Skipped
from chinese_electra.readers.inputs import Input, Piece, Purpose, ReadOptions
from chinese_electra.readers.parsing import parse

# Short values of these are names, dates and stock phrases: they occur in any text, and give nothing away.
_OUTCOME_FIELDS = re.compile(r"answers?|choices?|options?|keywords?|label.*|target|entities|id", re.IGNORECASE)
_LONGEST_OUTCOME = 23
_LONGEST_TOKEN = 5


def texts_in(path: str | Path, encoding: str | None = None) -> Iterator[str]:
    """Each text field of each record, in every sheet and every member of an archive. A text may come twice."""
    file = replace(local_file(brat.text_of(Path(path))), purpose=Purpose(exact=True, labels=True))
    for member in members_of(file):
        for found in detect(member, ReadOptions(encoding=encoding)):
            for input in _readings(found.input):
                yield from filter(str.strip, _texts(input))


def _readings(input: Input) -> Iterator[Input]:
    """Where detection had to guess, a wrong guess must not let a text through."""
    layout = input.layout
    yield replace(input, layout=replace(layout, header_lines=0, header=(), ends_in_text=False))
    is_guessed_table = input.format == "csv" and len(layout.delimiter) == 1 and not layout.header
    if input.format == "brat" or (is_guessed_table and len(layout.columns) > 1):
        yield replace(input, format="lines")


def _texts(input: Input) -> Iterator[str]:
    for line, record in parse(Piece(input, input.size)):
        if not isinstance(record, Skipped):
            yield from _strings(record)
        elif input.format in ("json", "jsonl") or record.reason == "too_large":  # only a sample of it was kept
            raise UserError(f"{input.name}, line {line}: {record.problem}")
        else:
            yield record.sample
            if input.format in ("csv", "tsv"):
                yield from record.sample.split(input.layout.delimiter)


def _strings(record: Any) -> Iterator[str]:
    values = [(record, False)]
    while values:
        value, is_outcome = values.pop()
        if isinstance(value, str):
            if not is_outcome or len(value) > _LONGEST_OUTCOME:
                yield value
        elif isinstance(value, dict):
            for name, item in reversed(value.items()):
                values.append((item, is_outcome or bool(_OUTCOME_FIELDS.fullmatch(name))))
        elif isinstance(value, list):
            if not is_outcome and len(value) > 1 and all(isinstance(item, str) for item in value):
                yield "".join(value)  # tokens, or the turns of a dialogue, are one text
                value = [item for item in value if len(item) > _LONGEST_TOKEN]
            values += [(item, is_outcome) for item in reversed(value)]
