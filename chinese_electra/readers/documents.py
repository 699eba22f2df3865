"""Unlabelled text from files: split a large file into pieces, read a piece's documents, or list all its texts."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers import records
from chinese_electra.readers.encodings import find_bad_character, show_bad_characters
from chinese_electra.readers.fields import record_text
from chinese_electra.readers.finding import local_file, members_of
from chinese_electra.readers.formats import tagged
from chinese_electra.readers.formats.binary_tables import split_rows
from chinese_electra.readers.formats.delimited import table_rows
from chinese_electra.readers.formats.dumps import OPENING_TAGS
from chinese_electra.readers.hub import is_hub_address
from chinese_electra.readers.inputs import Input, Piece, ReadOptions, ReadPurpose
from chinese_electra.readers.opening import BLOCK_BYTES, open_location
from chinese_electra.readers.parsing import detect, parse
from chinese_electra.readers.records import SAMPLE_CHARACTERS, SAMPLES_PER_REASON, Document, DropLog, Skipped

# --- Splitting: a large input is cut only where a record begins, so that workers can read its pieces independently.

# In these encodings, the byte of a line end is never part of another character.
_CUTTABLE_ENCODINGS = ("utf-8", "gb18030", "cp950", "big5hkscs")
_LINE_END = rb"\n|\r(?=[^\n])"
# By format: a piece may begin where the pattern ends.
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
    """The first lines of the rows that no earlier row had to look into."""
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


# --- Reading: every record becomes a document, or is counted as dropped.

_ESCAPE = re.compile(r"(\\u[0-9a-fA-F]{4}|\\[nrt])")


def read_piece(piece: Piece, drops: DropLog, mask: Callable[[str], str]) -> Iterator[Document]:
    """Yield the piece's documents in order. An unreadable file is a UserError.

    A bad record goes to `drops`, after `mask` has taken the personal data out of its sample.
    """
    name, layout = piece.input.name, piece.input.layout
    has_fields = bool(layout.text_paths)
    for line, record in parse(piece):
        is_done = isinstance(record, Skipped) or (isinstance(record, str) and not has_fields)
        text = record if is_done else record_text(record, layout)
        if isinstance(text, Skipped):
            reason, text = text.reason, text.sample
            if reason == "bad_record" and find_bad_character(text) >= 0:
                reason = "bad_encoding"
        elif len(text) > records.MAX_DOCUMENT_CHARACTERS:
            reason = "too_large"
        elif (position := find_bad_character(text)) >= 0:
            reason = "bad_encoding"
            if piece.input.format == "blank-lines":
                line += text.count("\n", 0, position)
        elif text := _tidy(text):
            yield Document(text, name, line)
            continue
        else:
            reason = "no_text"
        drops.add(reason, Document(show_bad_characters(text), name, line))
        if drops.documents[reason] <= SAMPLES_PER_REASON:
            drops.samples[reason][-1].text = _masked_sample(text, mask)


def _masked_sample(text: str, mask: Callable[[str], str]) -> str:
    """Always masked: this stage's output is reused when the settings change, and a sample shows unread fields too."""
    # Mask before truncating, which could halve a phone number. Split at JSON escapes, whose digits would extend one.
    parts = _ESCAPE.split(show_bad_characters(text[: 2 * SAMPLE_CHARACTERS]))
    return "".join(map(mask, parts))[:SAMPLE_CHARACTERS]


def _tidy(text: str) -> str:
    """Remove what depends on how a document was saved: kinds of line end, blank lines and space round a line."""
    text = text.replace("\ufeff", "").replace("\r", "\n")
    return strip_lines(text) if "\n" in text else text.strip()


def strip_lines(text: str) -> str:
    """Strip every line, and drop the blank ones."""
    return "\n".join(filter(None, map(str.strip, text.split("\n"))))


# --- Evaluation text: every text of a file, whatever its task, for decontamination.

# Short values of these are names, dates and stock phrases: they occur in any text, and give nothing away.
_OUTCOME_FIELDS = re.compile(r"answers?|choices?|options?|keywords?|label.*|target|entities|id", re.IGNORECASE)
_LONGEST_OUTCOME = 23
_LONGEST_TOKEN = 5


def texts_in(path: str | Path, encoding: str | None = None) -> Iterator[str]:
    """Each text field of each record, in every sheet and every member of an archive. A text may come twice."""
    file = replace(local_file(tagged.text_of(Path(path))), purpose=ReadPurpose(exact=True, labels=True))
    for member in members_of(file):
        for found in detect(member, ReadOptions(encoding=encoding)):
            for input in _interpretations(found.input):
                yield from filter(str.strip, _texts(input))


def _interpretations(input: Input) -> Iterator[Input]:
    """Each plausible way to parse the input, so that a wrong guess of header or delimiter hides no text."""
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
