"""Cut a stream of decoded text into lines or records, in bounded memory. What every text parser is built on."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from chinese_electra.common.errors import UserError
from chinese_electra.readers.documents import SAMPLE_CHARACTERS

MAX_DOCUMENT_CHARACTERS = 10_000_000
"""Room for the longest web novels."""
MAX_RECORD_CHARACTERS = 20_000_000
"""A record as written, with its markup, escapes and other fields."""
_LONGEST_MARKER = 64


@dataclass(frozen=True)
class Skipped:
    """Stands in the place of a record that gives no document."""

    reason: str
    sample: str


Parsed = Iterator[tuple[int, str | Skipped]]
"""Each record's first line, and its text or the reason why it has none."""


def cut_short(name: str, line: int, closing: str) -> UserError:
    """An unknown amount is missing, which no count of drops could show."""
    return UserError(
        f"{name}, line {line}: the file is cut short (it stops before its closing {closing}). "
        f"Fetch it again; or, to read the part that is there, add {closing} at its end."
    )


class _Unfinished:
    """The start of a record whose end has not come yet. Past the limit, only a sample of it is held."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._length = 0

    def add(self, text: str) -> None:
        self._parts.append(text)
        self._length += len(text)
        if self._length > MAX_RECORD_CHARACTERS:
            self._parts = ["".join(part[:SAMPLE_CHARACTERS] for part in self._parts)[:SAMPLE_CHARACTERS]]

    def finish(self, text: str) -> str | Skipped:
        self.add(text)
        record, too_large = "".join(self._parts), self._length > MAX_RECORD_CHARACTERS
        self._parts, self._length = [], 0
        return Skipped("too_large", record) if too_large else record


def cut_lines(blocks: Iterable[str], line: int) -> Parsed:
    unfinished = _Unfinished()
    for block in blocks:
        *lines, rest = block.split("\n")
        if lines:
            yield line, unfinished.finish(lines[0])
            yield from enumerate(lines[1:], line + 1)
            line += len(lines)
        unfinished.add(rest)
    if last := unfinished.finish(""):
        yield line, last


def cut_before(marker: re.Pattern[str], blocks: Iterable[str], line: int) -> Parsed:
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
