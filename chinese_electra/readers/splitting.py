"""Cut a large input where a record begins, so that its pieces read the same apart as together."""

import re
from collections.abc import Iterator
from typing import IO

from chinese_electra.readers.formats.columnar import split_rows
from chinese_electra.readers.formats.markup import OPENING_TAGS
from chinese_electra.readers.formats.tables import table_rows
from chinese_electra.readers.hub import is_hub_address
from chinese_electra.readers.inputs import Input, Piece
from chinese_electra.readers.opening import BLOCK_BYTES, open_location

# A piece may begin where a match ends. No character of these encodings holds the byte of a line end.
_CUTTABLE_ENCODINGS = ("utf-8", "gb18030", "cp950", "big5hkscs")
_LINE_END = rb"\n|\r(?=[^\n])"
_CUTS = {
    "lines": re.compile(_LINE_END),
    "word-tags": re.compile(_LINE_END),
    "jsonl": re.compile(_LINE_END),
    "blank-lines": re.compile(rb"\n[ \t]{0,20}\r?\n|\r\r(?=[^\n])"),
    "wet": re.compile(rb"[^\r](?=\r?\n\r?\nWARC/1\.[01]\r?\n)"),
    **{
        name: re.compile(rb"[\r\n][ \t]{0,20}(?=%b)" % tag.pattern.encode("ascii"))
        for name, tag in OPENING_TAGS.items()
    },
}
_LONGEST_CUT = 64


def split_input(input: Input, piece_bytes: int) -> list[Piece]:
    """Pieces of about `piece_bytes`, in order. Text is read once here, to count the lines before each piece."""
    piece_bytes = max(piece_bytes, 1)
    whole = [Piece(input, input.size)]
    # Counting the lines of a hub file would download it twice.
    if input.size <= piece_bytes or input.compression or is_hub_address(input.location):
        return whole
    if input.format in ("parquet", "arrow"):
        return split_rows(input, piece_bytes)
    if input.encoding not in _CUTTABLE_ENCODINGS or input.format not in (*_CUTS, "csv", "tsv"):
        return whole
    with open_location(input.location, input.size) as stream:
        find = _cuts_at_markers if input.format in _CUTS else _cuts_between_rows
        starts = [(0, 1), *((start, line) for start, line in find(stream, input, piece_bytes) if start < input.size)]
    ends = [*(start for start, _ in starts[1:]), None]
    return [
        Piece(input, (end or input.size) - start, start, end, line)
        for (start, line), end in zip(starts, ends, strict=True)
    ]


def _cuts_at_markers(stream: IO[bytes], input: Input, piece_bytes: int) -> Iterator[tuple[int, int]]:
    start, line = 0, 1
    while (cut := _find_cut(stream, _CUTS[input.format], start + piece_bytes - 1)) is not None:
        line += _count_lines(stream, start, cut)
        start = cut
        yield start, line


def _cuts_between_rows(stream: IO[bytes], input: Input, piece_bytes: int) -> Iterator[tuple[int, int]]:
    """A line end may lie inside quotes, and only parsing from the top can tell."""
    row_starts = _independent_rows(input)
    start, line, row_start = 0, 1, 0
    target = piece_bytes - 1
    while (cut := _find_cut(stream, _CUTS["lines"], target)) is not None:
        line += _count_lines(stream, start, cut)
        start = cut
        while row_start < line:
            if not (row_start := next(row_starts, 0)):
                return
        if row_start == line:
            yield start, line
        target = start + (piece_bytes - 1 if row_start == line else 0)


def _independent_rows(input: Input) -> Iterator[int]:
    reached = 0
    for first, last, _ in table_rows(Piece(input, input.size)):
        if first > reached:
            yield first
        reached = max(reached, last)


def _find_cut(stream: IO[bytes], pattern: re.Pattern[bytes], position: int) -> int | None:
    size = 1024
    while True:
        stream.seek(position)
        window = stream.read(size + _LONGEST_CUT)
        if match := pattern.search(window):
            return position + match.end()
        if len(window) < size + _LONGEST_CUT:
            return None
        position, size = position + size, min(2 * size, BLOCK_BYTES)


def _count_lines(stream: IO[bytes], start: int, end: int) -> int:
    stream.seek(start)
    count, after_return = 0, False
    while start < end and (block := stream.read(min(BLOCK_BYTES, end - start))):
        count += block.count(b"\n") - (after_return and block.startswith(b"\n"))
        if b"\r" in block:
            count += block.count(b"\r") - block.count(b"\r\n")
        start, after_return = start + len(block), block.endswith(b"\r")
    return count
