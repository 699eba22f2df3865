"""Tell from the start of a file whether it is JSON, and how its records are arranged."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from chinese_electra.readers.columns import BODY_NAMES, is_named
from chinese_electra.readers.fields import MAX_FIELD_DEPTH, texts_by_path, weigh

SAMPLE_RECORDS = 50
DECODER = json.JSONDecoder(strict=False)  # raw tabs and line ends inside strings are common, and harmless

_PREAMBLE = re.compile(r"(?:\s*+(?:```|//|/\*|#)[^\n]*\n){0,20}\s*")
_OPENING = re.compile(r'\s*(\{\s*["}]|\[\s*(\{\s*["}]|\]\s*$|(\[\s*)?"))')
_OBJECT = re.compile(r'\{\s*"[^"\n]{1,100}"\s*:')
_KEY = re.compile(r'[\s,]*"([^"\n]{0,200})"\s*:\s*')
_STRINGS = re.compile(r'[^\n]{0,5000}+(?:\n[^\n]*+)?(?:\n *"[^\n]*",){3,}+\n[^\n]*(?:\n\])?')
"""An array of a string a line, whose opening was damaged."""
_BY_COLUMN = re.compile(r'\s*\{\s*"[^"\n]*"\s*:\s*\{\s*"\d+"\s*:')
_GAP = re.compile(r"[\s,]*")
_NEXT_OBJECT = re.compile(r'[\n,]\s*(?=\{\s*")')


@dataclass(frozen=True)
class JsonSample:
    format: str
    records: list[Any]
    header_lines: int = 0
    wrapped: bool = False


def sample_json(text: str, *, expected: str | None, named_json: bool) -> JsonSample | None:
    """`text` may stop anywhere and may be damaged. `expected` is the format that the user gave."""
    lines = [line for line in text.split("\n", 20 * SAMPLE_RECORDS)[:-1] if line.strip()][:SAMPLE_RECORDS]
    last = text.rpartition("\n")[2]
    if len(lines) < SAMPLE_RECORDS and last.strip():
        lines.append(last)
    values = [value for line in lines if (value := _whole_value(line)) is not None]
    structures = [value for value in values if not isinstance(value, str)]
    if expected == "jsonl":
        return JsonSample("jsonl", values or [_peek(line.strip(), 0)[0] for line in lines[:1]])
    if expected is None and len(lines) > 1:
        by_line = values if named_json else structures
        if len(by_line) >= len(lines) / 2 and (len(by_line) > 1 or isinstance((by_line or [0])[0], dict)):
            return JsonSample("jsonl", by_line)

    start = _PREAMBLE.match(text).end()  # type: ignore[union-attr]
    header_lines = text.count("\n", 0, start)
    opens = _OPENING.match(text, start)
    if (not opens or _is_damaged(text, start)) and (survivors := _whole_objects(text)):
        first_key = _KEY.match(text, start + 1)
        keys = {key for record in survivors if isinstance(record, dict) for key in record}
        first_name = first_key[1] if first_key else re.sub(r"\W", "", text[start : start + 100].partition(":")[0])
        wrapped = text[start] == "{" and first_name not in keys
        return JsonSample("json", survivors, header_lines, wrapped)
    if not opens:
        found = _OBJECT.search(text)
        if found and (expected or named_json):
            return JsonSample("json", _peek_items(text, found.start(), MAX_FIELD_DEPTH)[0])
        return (
            JsonSample("json", [])
            if expected or (text.rstrip().endswith("]") and _STRINGS.fullmatch(text.strip()))
            else None
        )

    value, end = _peek(text, start)
    if isinstance(value, list):
        prose_follows = end is not None and text[end:].strip()[:1] not in ("", "[", ",", "\x1a")
        if not (expected or named_json) and prose_follows and not any(isinstance(item, dict) for item in value):
            return None
        return JsonSample("json", value, header_lines)
    inner = wrapped_records(value)
    if inner is None and end is None and [type(item) for item in value.values()] == [dict]:
        inner = list(value.values())  # the first of the records by id fills the whole sample
    if inner is not None:
        return JsonSample("json", inner, header_lines, wrapped=True)
    records = _peek_items(text, start, MAX_FIELD_DEPTH)[0]
    one_a_line = len(lines) == 1 and len(records) == 1
    return JsonSample(expected or ("jsonl" if one_a_line else "json"), records, header_lines)


def is_by_column(text: str) -> bool:
    """Whether the file is one data frame. The sample may end inside its first column."""
    if not _BY_COLUMN.match(text):
        return False
    value, end = _peek(text, text.index("{"))
    if end is None:
        return all(map(str.isdecimal, next(iter(value.values())) or "-"))
    return is_data_frame(value) and not text[end:].strip()


def is_data_frame(value: Any) -> bool:
    """Column → row number → cell, which is what pandas writes by default."""
    first = next(iter(value.values()), None) if isinstance(value, dict) else None
    if not (isinstance(first, dict) and first and all(map(str.isdecimal, first))):
        return False
    return all(isinstance(cells, dict) and cells.keys() == first.keys() for cells in value.values())


def _is_damaged(text: str, start: int) -> bool:
    """Whether the first value is faulty, rather than whole or cut off by the end of the sample."""
    try:
        DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        return not may_be_unfinished(error)
    except (ValueError, RecursionError):
        return True
    return False


def may_be_unfinished(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or error.pos > len(error.doc) - 16


def _whole_objects(text: str) -> list[Any]:
    """The records that damage has spared, if they make up most of the text."""
    found: list[Any] = []
    position = covered = 0
    for _ in range(SAMPLE_RECORDS):
        if not (match := _OBJECT.search(text, position)):
            position = len(text)
            break
        try:
            record, position = DECODER.raw_decode(text, match.start())
        except (ValueError, RecursionError):
            position = match.start() + 1
        else:
            found.append(record)
            covered += position - match.start()
    if len(found) == 1:
        found = wrapped_records(found[0]) or []
    return found if covered > position / 2 else []


def _whole_value(line: str) -> Any:
    try:
        value = DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
    # An indented value is the last item of a longer array.
    return value if isinstance(value, dict | list | str) and (isinstance(value, dict) or line[0] in '["') else None


def wrapped_records(outer: Any, depth: int = 3) -> list[Any] | None:
    """The records inside an object that is only their container; None if it is a record itself."""
    if not isinstance(outer, dict) or not outer or not depth or "段落" in outer:  # MNBVC's paragraphs
        return None
    objects = [value for value in outer.values() if isinstance(value, dict)]
    for keys, count in Counter(frozenset(value) for value in objects).most_common(1):
        if count > len(outer) / 2 and count > 1 and not all(key.isdigit() for key in keys):  # records by their ids
            return objects[:SAMPLE_RECORDS]
    weights = {key: sum(map(weigh, texts_by_path([value]).values())) for key, value in outer.items()}
    if any(is_named(key, BODY_NAMES) and isinstance(value, str) and weights[key] for key, value in outer.items()):
        return None
    heaviest = outer[max(weights, key=weights.__getitem__)]
    if isinstance(heaviest, list):
        return heaviest
    return wrapped_records(heaviest, depth - 1)


def _peek(text: str, position: int, depth: int = MAX_FIELD_DEPTH) -> tuple[Any, int | None]:
    """Decode as much of a value as is there. The position after it is None if it was not whole."""
    try:
        return DECODER.raw_decode(text, position)
    except (ValueError, RecursionError):
        opening = text[position : position + 1] if depth else ""
    if opening == '"':
        start = text[position + 1 : position + 3000]
        return re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), start), None
    if opening == "[":
        return _peek_items(text, position + 1, depth - 1)
    if opening != "{":
        return None, None
    members: dict[str, Any] = {}
    end: int | None = position + 1
    while end is not None and (key := _KEY.match(text, end)):
        members[_whole_value(f'"{key[1]}"') or key[1]], end = _peek(text, key.end(), depth - 1)
    return members, None


def _peek_items(text: str, position: int, depth: int) -> tuple[list[Any], None]:
    items: list[Any] = []
    failures = 0
    while len(items) < SAMPLE_RECORDS:
        position = _GAP.match(text, position).end()  # type: ignore[union-attr]
        if position == len(text) or text[position] == "]":
            break
        item, end = _peek(text, position, depth)
        items.append(item)
        if end is None:
            failures += 1
            # Only near the top, or each level would multiply the work.
            following = failures < 3 and depth >= MAX_FIELD_DEPTH - 2 and _NEXT_OBJECT.search(text, position + 1)
            if not following:
                break
            end = following.end()
        position = end
    return items, None
