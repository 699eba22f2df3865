"""JSON and JSON Lines: recognise how a file's records are arranged, and read them one at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import BODY_NAMES, is_named
from chinese_electra.readers.fields import MAX_FIELD_DEPTH, prose_weight, texts_by_path
from chinese_electra.readers.inputs import Layout, Piece
from chinese_electra.readers.opening import text_blocks
from chinese_electra.readers.records import (
    SAMPLE_CHARACTERS,
    Parsed,
    Skipped,
    cut_lines,
    cut_short,
    quote,
    record_limit,
    too_large,
)

# --- Tell from the start of a file whether it is JSON, and how its records are arranged.

SAMPLE_RECORDS = 50
DECODER = json.JSONDecoder(strict=False)  # raw tabs and line ends inside strings are common, and harmless

_PREAMBLE = re.compile(r"(?:\s*+(?:```|//|/\*|#)[^\n]*\n){0,20}\s*")
_OPENING = re.compile(r'\s*(\{\s*["}]|\[\s*(\{\s*["}]|\]\s*$|(\[\s*)?"))')
_OBJECT = re.compile(r'\{\s*"[^"\n]{1,100}"\s*:')
_KEY = re.compile(r'[\s,]*"([^"\n]{0,200})"\s*:\s*')
_STRINGS = re.compile(r'[^\n]{0,5000}+(?:\n[^\n]*+)?(?:\n *"[^\n]*",){3,}+\n[^\n]*(?:\n\])?')
"""An array with one string on each line, whose opening bracket is damaged."""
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
    """The undamaged records, if they make up most of the text."""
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
    weights = {key: sum(map(prose_weight, texts_by_path([value]).values())) for key, value in outer.items()}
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


# --- JSON Lines, and JSON of any size read a record at a time. After damage, reading resumes at the next record.

MAX_CONSECUTIVE_FAILURES = 200
_MAX_FAILURES_IN_A_LINE = 20
_LOOK_AHEAD = 1024
"""Enough to see a whole key, escape or record opening that begins at the position."""
_NOT_GAP = re.compile(r"[^\s,\x1a\ufeff]")
_LINE_END = re.compile(r"\n")
_STRING_OR_ARRAY = re.compile(r'"(?:[^"\\\n]|\\.){0,500}+"|\[(?=\s{0,500}["\[])')
_AFTER_ITEM = re.compile(r"\s{0,500}(?:[,\]]|\Z)")
_TRAILING_COMMA = re.compile(r",\s*[\]}]")
_MAX_TRAILING_COMMAS = 20
_CLOSED = re.compile(r'(?:\][\s}]*|\}\s*\}|\]\s*,\s*"[^\[\]]*\})\Z')
_CLOSING_DAMAGED = re.compile(r"(?:[\]}\n] *[\udc00-\udcff]|[\udc00-\udcff][\s\]}]+)\Z")
"""A bad byte among the closing marks. A cut leaves one only inside a string, and nothing after it."""


def parse_jsonl(piece: Piece) -> Parsed:
    decode = DECODER.raw_decode
    for line, text in cut_lines(text_blocks(piece), piece.first_line, limit=record_limit(piece)):
        if isinstance(text, Skipped):
            yield line, text
            continue
        try:
            record, end = decode(text)
        except (ValueError, RecursionError):
            end = -1
        if end == len(text):
            yield line, record
        elif text and not text.startswith(("//", "# ")):
            # Spaces or a comma round the record, two records run together, or damage.
            yield from _salvage(text, line, piece)


def _salvage(text: str, line: int, piece: Piece) -> Parsed:
    failures = 0
    for _, result in _Stream([text], line, piece, arrays_are_records=True).records():
        failed = isinstance(result, Skipped)
        failures += failed
        if not failed or failures == 1:  # the parts of one broken record count once
            yield line, result
        if failures == _MAX_FAILURES_IN_A_LINE:
            return


def parse_json(piece: Piece) -> Parsed:
    failures = 0
    stream = _Stream(text_blocks(piece), piece.first_line, piece)
    for line, result in stream.records():
        failures = failures + 1 if isinstance(result, Skipped) else 0
        if failures == MAX_CONSECUTIVE_FAILURES:
            raise UserError(
                f"{piece.input.name}, line {line}: {failures} records in a row are not valid JSON, or are nested too "
                "deeply. Save the file again with a JSON library, or leave it out."
            )
        if piece.input.layout.by_column and is_data_frame(result):
            for row in next(iter(result.values())):
                yield line, {name: cells[row] for name, cells in result.items()}
        else:
            yield line, result
    if stream.missing_closing:
        raise cut_short(piece.input.name, stream.line, stream.missing_closing)


@lru_cache
def _record_opening(layout: Layout) -> re.Pattern[str]:
    """What a record starts with. Inside a string the quotes would be escaped, so `{"key":` cannot be text."""
    if not layout.columns:
        return re.compile(r'(?<=[,\n ])["\[]')
    keys = {json.dumps(key, ensure_ascii=escaped) for key in layout.columns for escaped in (False, True)}
    return re.compile(rf"\{{\s{{0,200}}(?i:{'|'.join(map(re.escape, sorted(keys)))})\s{{0,20}}:")


@lru_cache
def _wrapper_token(layout: Layout) -> re.Pattern[str]:
    """What matters outside the arrays: an array of records, a record, or the text of one whose opening is damaged."""
    if not layout.columns:
        return _STRING_OR_ARRAY
    text_key = re.escape(json.dumps(layout.text_paths[-1][0] if layout.text_paths else "", ensure_ascii=False))
    return re.compile(rf'\[(?=\s{{0,500}}\{{\s{{0,200}}")|{_record_opening(layout).pattern}|{text_key}: ?"')


class _Stream:
    """A window that moves over the text. Only the outermost arrays are tracked: `json` decodes each record."""

    def __init__(self, blocks: Iterable[str], line: int, piece: Piece, *, arrays_are_records: bool = False) -> None:
        self._blocks, self._layout, self._arrays_are_records = iter(blocks), piece.input.layout, arrays_are_records
        self._opening, self._limit = _record_opening(self._layout), record_limit(piece)
        self._text, self._position, self.line = "", 0, line
        self._ended = self._in_array = False
        self.missing_closing = ""
        """Set once the records are read, if the text was cut short."""

    def records(self) -> Parsed:
        while self.line <= self._layout.header_lines and self._seek(_LINE_END):  # comments
            self._move(self._position + 1)
        if self._layout.wrapped and self._seek(_NOT_GAP):  # the wrapper's own brace
            self._move(self._position + 1)
        while self._seek_record():
            line, sample = self.line, self._text[self._position : self._position + SAMPLE_CHARACTERS]
            record = self._decode(sample)
            yield line, record
            if not isinstance(record, Skipped):
                continue
            if not self._seek(self._opening):
                closed, braces = bool(_CLOSED.search(self._tail())), 1 if self._in_array else 2  # the record's own too
                break
        else:
            closed, braces = not self._in_array and self._tail().endswith("}"), 1
        if not closed and not _CLOSING_DAMAGED.search(self._tail()):
            self.missing_closing = ("]" if self._in_array else "") + ("}" * braces if self._layout.wrapped else "")

    def _tail(self) -> str:
        return self._text[-SAMPLE_CHARACTERS:].rstrip(" \t\n\x1a`")

    def _seek_record(self) -> bool:
        while True:
            in_wrapper = self._layout.wrapped and not self._in_array
            if not (match := self._seek(_wrapper_token(self._layout) if in_wrapper else _NOT_GAP)):
                return False
            if in_wrapper:
                if self._layout.columns and match[0] != "[":
                    return True
                self._in_array = match[0] == "["
            elif match[0] == ("]" if self._in_array else "[") and not self._arrays_are_records:
                self._in_array = not self._in_array
            elif match[0] != "]" or self._arrays_are_records:
                return True
            self._move(match.end())

    def _decode(self, sample: str) -> object:
        """The record at the position, or `Skipped`. Always moves on."""
        repairs, problem = 0, ""
        while True:
            try:
                record, end = DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                if repairs < _MAX_TRAILING_COMMAS and self._blank_trailing_comma(error.pos):
                    repairs += 1
                    continue
                if self._ended or not may_be_unfinished(error):
                    problem = self._describe(error)
                    break
            except ValueError:  # a number of thousands of digits
                break
            except RecursionError:
                self._skip_openings()
                return Skipped("too_deep", sample, "the JSON is nested too deeply. Correct it.")
            else:
                if self._ended or end < len(self._text) - _LOOK_AHEAD:
                    # A lost quote or brace leaves a string that is no record: a key, or half of two texts.
                    if not isinstance(record, dict) and not _AFTER_ITEM.match(self._text, end):
                        break
                    is_too_large = end - self._position > self._limit
                    self._move(end)
                    return too_large(sample, self._limit) if is_too_large else record
            held = len(self._text) - self._position
            room = self._limit + 2 * _LOOK_AHEAD - held
            if room <= 0:
                self._move(len(self._text) - _LOOK_AHEAD)
                return too_large(sample, self._limit)
            self._extend(min(held, room))  # doubling keeps the work linear
        self._move(self._position + 1)
        return Skipped("bad_record", sample, problem or f"not valid JSON near {quote(sample)}. Correct it.")

    def _describe(self, error: json.JSONDecodeError) -> str:
        line = self.line + self._text.count("\n", self._position, error.pos)
        found = quote(self._text[max(error.pos - 15, 0) : error.pos + 15])
        where = f", on line {line}" if line > self.line else ""
        return f"not valid JSON ({error.msg}) near {found}{where}. Correct it."

    def _blank_trailing_comma(self, error_position: int) -> bool:
        comma = self._text.rfind(",", self._position, error_position + 1)
        match = _TRAILING_COMMA.match(self._text, comma) if comma >= 0 else None
        if match is None or match.end() <= error_position:
            return False
        self._text = f"{self._text[:comma]} {self._text[comma + 1 :]}"
        return True

    def _skip_openings(self) -> None:
        """Pass a whole descent at once, or each of its levels would be tried as a record."""
        self._seek(re.compile(r"[\]}\n]"))

    def _seek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move to the next match, with room to look past it; or to the end."""
        while True:
            match = pattern.search(self._text, self._position)
            settled = len(self._text) if self._ended else len(self._text) - _LOOK_AHEAD
            if match and match.start() < settled:
                self._move(match.start())
                return match
            self._move(max(settled, self._position))
            if self._ended:
                return None
            self._extend(1)

    def _move(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _extend(self, characters: int) -> None:
        kept = min(self._position, SAMPLE_CHARACTERS)
        parts = [self._text[self._position - kept :]]
        while characters > 0 and not self._ended:
            block = next(self._blocks, None)
            self._ended = block is None
            parts.append(block or "")
            characters -= len(parts[-1])
        self._text, self._position = "".join(parts), kept
