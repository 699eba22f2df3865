"""JSON Lines, and JSON of any size read a record at a time. After damage, reading resumes at the next record."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache

from chinese_electra.common.errors import UserError
from chinese_electra.readers.documents import SAMPLE_CHARACTERS
from chinese_electra.readers.formats.framing import Parsed, Skipped, cut_lines, cut_short, record_limit, too_large
from chinese_electra.readers.formats.json_sample import DECODER, is_data_frame, may_be_unfinished
from chinese_electra.readers.inputs import Layout, Piece
from chinese_electra.readers.opening import text_blocks
from chinese_electra.readers.records import quote

MAX_FAILURES_IN_A_ROW = 200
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
        if failures == MAX_FAILURES_IN_A_ROW:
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
