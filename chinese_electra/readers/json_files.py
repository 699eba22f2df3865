"""JSON Lines and whole JSON files. Nested forms (SQuAD, CMRC's own, C3, spaCy) come out as flat records."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.records import Line, Record, quote

MAX_DOCUMENT_CHARACTERS = 1 << 29
"""For a file that is one JSON value, and so has to be held whole. JSON Lines have no limit."""
_WRAPPERS = ("data", "paragraphs", "rows", "records", "items", "examples")
_CMRC_NAMES = {"context_text": "context", "query_text": "question", "query_id": "id"}
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def read_json(path: Path, lines: Iterator[Line]) -> Iterator[Record]:
    for number, value in _values(path, lines):
        for index, fields in enumerate(_flatten(value), 1):
            place = f"line {number}" if fields is value else f"item {index} of the JSON at line {number}"
            if not isinstance(fields, dict):
                raise UserError(f'{path}, {place}: expected an object such as {{"text": …}}; found {quote(fields)}.')
            yield Record(path, place, fields)


def _values(path: Path, lines: Iterator[Line]) -> Iterator[tuple[int, Any]]:
    """A value a line, for as long as that works. From there on, values that span lines."""
    decoder = json.JSONDecoder(strict=False)
    for number, text in lines:
        if not _NOT_SPACE.search(text):
            continue
        try:
            value = decoder.decode(text.strip().lstrip("\ufeff"))
        except (ValueError, RecursionError):
            yield from _spanning_values(path, decoder, number, chain([(number, text)], lines))
            return
        yield number, value


def _spanning_values(
    path: Path, decoder: json.JSONDecoder, number: int, lines: Iterator[Line]
) -> Iterator[tuple[int, Any]]:
    pieces, size = [], 0
    for _, text in lines:
        pieces.append(text)
        if (size := size + len(text)) > MAX_DOCUMENT_CHARACTERS:
            raise UserError(
                f"{path}, line {number}: the JSON is broken there, or is one value of over "
                f"{MAX_DOCUMENT_CHARACTERS:,} characters. Put one whole object on each line."
            )
    document, position, line = "\n".join(pieces), 0, number
    while start := _NOT_SPACE.search(document, position):
        line += document.count("\n", position, start.start())
        try:
            value, position = decoder.raw_decode(document, start.start())
        except json.JSONDecodeError as error:
            found = quote(document[max(error.pos - 15, 0) : error.pos + 15])
            broken = number + error.lineno - 1
            where = f"line {line}" + (f" to {broken}" if broken > line else "")
            raise UserError(f"{path}, {where}: not valid JSON ({error.msg}) near {found}. Correct it.") from None
        except (ValueError, RecursionError):
            raise UserError(f"{path}, line {line}: the JSON is nested too deeply or a number is too long.") from None
        yield line, value
        line += document.count("\n", start.start(), position)


def _flatten(value: Any, depth: int = 0) -> Iterator[Any]:
    """SQuAD nests three deep: `data`, `paragraphs`, `qas`."""
    if _is_c3_document(value):
        lines, questions, name = value
        for number, question in enumerate(questions):
            yield {"id": f"{name}-{number}", "context": "\n".join(lines), **question}
        return
    match value:
        case [str(text), {"entities": entities}]:  # spaCy's training examples
            yield {"text": text, "entities": entities}
            return
    if isinstance(value, list) and depth == 0:
        members = value
    elif not isinstance(value, dict) or depth > 3:
        yield value
        return
    elif depth == 0 and _is_data_frame(value):
        members = [{name: cells[index] for name, cells in value.items()} for index in next(iter(value.values()))]
    elif isinstance(value.get("qas"), list):
        for question in value["qas"]:
            fields = {**value, "id": None, "qas": None, **question} if isinstance(question, dict) else None
            yield {_CMRC_NAMES.get(name, name): item for name, item in fields.items()} if fields else question
        return
    elif wrapper := next((name for name in _WRAPPERS if is_list_of_objects(value.get(name))), None):
        members = value[wrapper]
    else:
        yield value
        return
    for member in members:
        yield from _flatten(member, depth + 1)


def _is_c3_document(value: Any) -> bool:
    """A passage's lines, its questions and its id."""
    if not (isinstance(value, list) and len(value) == 3 and isinstance(value[0], list)):
        return False
    return all(isinstance(line, str) for line in value[0]) and is_list_of_objects(value[1])


def _is_data_frame(value: dict[str, Any]) -> bool:
    """Column → row number → cell, which is what pandas writes by default."""
    first = next(iter(value.values()), None)
    if not (isinstance(first, dict) and first and all(map(str.isdecimal, first))):
        return False
    return all(isinstance(cells, dict) and cells.keys() == first.keys() for cells in value.values())


def is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
