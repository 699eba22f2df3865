"""The types that readers yield, `Document` and `Record`, and the helpers that cut a stream of text into records."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.encodings import find_bad_character
from chinese_electra.readers.inputs import Piece

# --- Documents, for a corpus.

SAMPLES_PER_REASON = 20
SAMPLE_CHARACTERS = 300


@dataclass(slots=True)
class Document:
    text: str
    """Paragraphs are separated by a line feed."""
    file: str
    line: int
    """Where the document starts, from 1; the row number in a file that has no lines."""


@dataclass
class DropLog:
    """Every dropped document, counted under a named reason, with the first few kept to be read."""

    documents: Counter[str] = field(default_factory=Counter)
    characters: Counter[str] = field(default_factory=Counter)
    samples: dict[str, list[Document]] = field(default_factory=dict)

    def add(self, reason: str, document: Document, characters: int | None = None) -> None:
        """`characters` is how many were lost, where that is not the whole of `document`."""
        self.documents[reason] += 1
        self.characters[reason] += len(document.text) if characters is None else characters
        samples = self.samples.setdefault(reason, [])
        if len(samples) < SAMPLES_PER_REASON:
            samples.append(Document(document.text[:SAMPLE_CHARACTERS], document.file, document.line))


# --- Records, for a task.

SAMPLE_SIZE = 1000
"""How many lines or records are read to detect a format and its columns."""

_LONGEST_QUOTE = 60
_KEY_NAMES = ("id", "ID", "Id", "编号", "序号", "編號", "序號")


def quote(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    shown = repr(value)
    return shown if len(shown) <= _LONGEST_QUOTE else shown[:_LONGEST_QUOTE] + "…"


@dataclass(frozen=True)
class Record:
    """One row, sentence or question of a file, and where it came from."""

    path: Path
    place: str
    fields: dict[str, Any]
    annotated: bool = True
    """False for a task that an annotation tool exported although nobody had done it."""
    broken_tags: tuple[tuple[str, str], ...] = ()
    """The place and the tag of each entity whose tags break the file's scheme."""

    @property
    def key_name(self) -> str | None:
        """The column by which results can be joined to the rows."""
        return next((name for name in _KEY_NAMES if name in self.fields), None)

    @property
    def id(self) -> str | None:
        value = self.fields[name] if (name := self.key_name) else None
        return None if value is None or isinstance(value, list | dict) else self.as_text(value, "id").strip() or None

    @property
    def is_blank(self) -> bool:
        return not any(
            value.strip() if isinstance(value, str) else value not in (None, []) for value in self.fields.values()
        )

    def error(self, message: str) -> UserError:
        return UserError(f"{self.path}, {self.place}: {message}")

    def text(self, name: str) -> str:
        if name not in self.fields:
            raise self.error(f"{quote(name)} is missing from {quote(self.fields)}. Complete the row, or delete it.")
        return self.as_text(self.fields[name], name)

    def as_text(self, value: Any, name: str) -> str:
        if value is None or value == [] or (isinstance(value, float) and math.isnan(value)):
            return ""
        if isinstance(value, list) and len(value) > 1 and all(isinstance(item, str) for item in value):
            raise self.error(
                f"{quote(name)} should be one value; found {quote(value)}. "
                "Keep one, or choose another column. If a text may have several labels, use --kind multilabel."
            )
        if isinstance(value, list | dict):
            raise self.error(f"{quote(name)} should be one value; found {quote(value)}. Correct it, or check --kind.")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if (position := find_bad_character(text)) >= 0:
            raise self.error(f"{quote(name)} holds half a character, {quote(text[position])}. Delete it.")
        return text

    def as_offset(self, value: Any) -> int:
        if not re.fullmatch(r"-?\d{1,12}(\.0+)?", str(value).strip()):
            raise self.error(f"an offset should be a whole number; found {quote(value)}. Correct it.")
        return int(float(value))


# --- Cut a stream of decoded text into lines or records, in bounded memory. What every text parser is built on.

MAX_DOCUMENT_CHARACTERS = 10_000_000
"""Room for the longest web novels."""
MAX_RECORD_CHARACTERS = 20_000_000
"""A record as written, with its markup, escapes and other fields."""
MAX_EXACT_CHARACTERS = 1 << 29
"""The same in a task's file, where one JSON value may be the whole data set."""
CODE_FENCE = re.compile(r"^```[a-z]*(?=\r?$)", re.MULTILINE)
_LONGEST_MARKER = 64


@dataclass(frozen=True)
class Skipped:
    """Stands in the place of a record that cannot be read. A corpus counts it, and a task stops at it."""

    reason: str
    sample: str
    problem: str = "the record is damaged. Correct it, or delete it."


Parsed = Iterator[tuple[int, Any]]
"""Each record's first line, and the record: a text, its fields, or `Skipped`."""
Lines = Iterator[tuple[int, str | Skipped]]


def record_limit(piece: Piece) -> int:
    return MAX_EXACT_CHARACTERS if piece.input.purpose.exact else MAX_RECORD_CHARACTERS


def too_large(sample: str, limit: int) -> Skipped:
    return Skipped("too_large", sample, f"the record is over {limit:,} characters long, or is never closed. Split it.")


def cut_short(name: str, line: int, closing: str) -> UserError:
    """An error even for a corpus, since the number of lost records is unknown."""
    return UserError(
        f"{name}, line {line}: the file is cut short (it stops before its closing {closing}). "
        f"Fetch it again; or, to read the part that is there, add {closing} at its end."
    )


class _Unfinished:
    """The start of a record whose end has not come yet. Past the limit, only a sample of it is held."""

    def __init__(self, limit: int | None = None) -> None:
        self._parts: list[str] = []
        self._length, self._limit = 0, limit or MAX_RECORD_CHARACTERS

    def add(self, text: str) -> None:
        self._parts.append(text)
        self._length += len(text)
        if self._length > self._limit:
            self._parts = ["".join(part[:SAMPLE_CHARACTERS] for part in self._parts)[:SAMPLE_CHARACTERS]]

    def finish(self, text: str) -> str | Skipped:
        self.add(text)
        record, is_too_large = "".join(self._parts), self._length > self._limit
        self._parts, self._length = [], 0
        return too_large(record, self._limit) if is_too_large else record


def cut_lines(blocks: Iterable[str], line: int, *, keep_ends: bool = False, limit: int | None = None) -> Lines:
    unfinished = _Unfinished(limit)
    for block in blocks:
        if keep_ends:
            lines = io.StringIO(block, newline="").readlines()
            rest = lines.pop() if lines and not block.endswith(("\n", "\r")) else ""
        else:
            *lines, rest = block.split("\n")
        if lines:
            yield line, unfinished.finish(lines[0])
            yield from enumerate(lines[1:], line + 1)
            line += len(lines)
        unfinished.add(rest)
    if last := unfinished.finish(""):
        yield line, last


def lines_of(blocks: Iterable[str], piece: Piece) -> Lines:
    """The lines that are records, in a format of one to a line."""
    every_row = piece.input.purpose.every_row
    for line, text in cut_lines(blocks, piece.first_line, limit=record_limit(piece)):
        if every_row or isinstance(text, Skipped) or (text and not text.isspace()):
            yield line, text


def without_fences(blocks: Iterable[str]) -> Iterator[str]:
    for _, text in cut_lines(blocks, 1, keep_ends=True, limit=MAX_EXACT_CHARACTERS):
        yield CODE_FENCE.sub("", text) if isinstance(text, str) else text.sample + "\n"


def cut_before(marker: re.Pattern[str], blocks: Iterable[str], line: int) -> Lines:
    """Yield what precedes the first marker, then each stretch from one marker to the next."""
    unfinished, first_line, carried = _Unfinished(), line, ""
    blocks = iter(blocks)
    while True:
        block = next(blocks, None)
        text = carried + (block or "")
        # A marker that begins in the last few characters may not be whole yet.
        settled = len(text) if block is None else max(len(text) - _LONGEST_MARKER, 0)
        taken = 0
        for match in marker.finditer(text):
            if match.start() >= settled:
                break
            yield first_line, unfinished.finish(text[taken : match.start()])
            first_line = line = line + text.count("\n", taken, match.start())
            taken = match.start()
        if block is None:
            yield first_line, unfinished.finish(text[taken:])
            return
        unfinished.add(text[taken:settled])
        line += text.count("\n", taken, settled)
        carried = text[settled:]
