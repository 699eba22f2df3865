"""Detect an input's compression, encoding, format and columns, and run the parser of that format."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.encodings import (
    SAMPLE_BYTES,
    choose_encoding,
    decode_blocks,
    find_bad_character,
    read_sample,
)
from chinese_electra.readers.formats import binary_tables, delimited, dumps, json_records, plain, tagged
from chinese_electra.readers.inputs import Detected, Input, Layout, Piece, ReadOptions
from chinese_electra.readers.opening import open_content
from chinese_electra.readers.records import CODE_FENCE, SAMPLE_SIZE, Parsed, Skipped

_PLAIN_SAMPLE_BYTES = 1 << 20
"""Long documents put the blank lines between them far apart."""
_MAX_JSON_KEYS = 64
_OTHER_FILES = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    b"%PDF-": "a PDF. Extract its text first",
    b"Rar!\x1a": "a RAR archive. Unpack it first",
    b"7z\xbc\xaf": "a 7z archive. Unpack it first",
}
_WEB_PAGE = re.compile(r"(?i)\s*<(\?xml|!doctype|html|table|meta)")
_CONLL_SUFFIXES = {".conll", ".bio", ".bmes", ".bioes", ".iob", ".iob2"}


_PARSERS: dict[str, Callable[[Piece], Parsed]] = {
    "empty": lambda _: iter(()),
    "lines": plain.parse_lines,
    "blank-lines": plain.parse_blank_lines,
    "article": plain.parse_article,
    "jsonl": json_records.parse_jsonl,
    "json": json_records.parse_json,
    "csv": delimited.parse_table,
    "tsv": delimited.parse_table,
    "workbook": binary_tables.parse_sheet,
    "parquet": binary_tables.parse_columnar,
    "arrow": binary_tables.parse_columnar,
    "conll": tagged.parse_conll,
    "word-tags": tagged.parse_word_tags,
    "fasttext": plain.parse_fasttext,
    "brat": tagged.parse_brat,
    "wikiextractor": dumps.parse_wikiextractor,
    "sogou": dumps.parse_sogou,
    "mediawiki": dumps.parse_mediawiki,
    "wet": dumps.parse_wet,
}


def parse(piece: Piece) -> Parsed:
    return _PARSERS[piece.input.format](piece)


def detect(input: Input, options: ReadOptions, sheet: str | None = None) -> list[Detected]:
    """Fill in an input of which only the name, place and size are known. A workbook gives one for each sheet."""
    with open_content(input, head_only=True) as (content, layers):
        input = replace(input, compression="+".join(layers) or None)
        head = read_sample(content)
        _refuse_other_files(head, input.name)
        kind = options.format or binary_tables.columnar_format(head) or binary_tables.workbook_format(head)
        if kind == "workbook":
            return binary_tables.detect_sheets(replace(input, format=kind), sheet)
        if sheet is not None:
            raise UserError(f"{input.name} is not a workbook, so it has no sheet {sheet!r}. Give its name alone.")
        if kind in ("parquet", "arrow"):
            input = replace(input, format=kind)
            return [Detected(input, binary_tables.sample_rows(input))]

        input = replace(input, encoding=choose_encoding(head, input.name, options.encoding))
        text, whole = _decode(head[:SAMPLE_BYTES], input), len(head) < SAMPLE_BYTES
        if whole and not text.strip() and not input.purpose.every_row:
            return [Detected(replace(input, format="empty"))]
        if found := _detect_records(input, text, kind, whole=whole):
            return [found]
        if kind is None and input.purpose.exact:
            kind = "lines"
        elif kind is None and not whole:
            text = _decode(head[:_PLAIN_SAMPLE_BYTES] + content.read(max(_PLAIN_SAMPLE_BYTES - len(head), 0)), input)
        return [Detected(replace(input, format=kind or plain.plain_format(text)))]


def _decode(head: bytes, input: Input) -> str:
    return "".join(decode_blocks([head], input.encoding or "utf-8")).replace("\ufeff", "")


def _refuse_other_files(head: bytes, name: str) -> None:
    if head[257:262] == b"ustar" and b"\0" in head[:257]:
        raise UserError(f"{name} is a tar archive. Unpack it first, and give the folder.")
    for signature, advice in _OTHER_FILES.items():
        if head.startswith(signature):
            raise UserError(f"{name} is {advice}, or leave it out.")


def _detect_records(input: Input, text: str, expected: str | None, *, whole: bool) -> Detected | None:
    """The content decides. The file's name only settles what the content leaves open. None is plain text."""
    if find_bad_character(text) >= 0:  # a bad byte in a header or a first record must not change the detected format
        text = text.encode("utf-8", "ignore").decode()
    if input.suffixes & {".xlsx", ".xls", ".ods"} and expected is None and _WEB_PAGE.match(text):
        raise UserError(f"{input.name} is a web page or XML under a workbook's name. Open it, and save it as .xlsx.")
    if CODE_FENCE.match(text.lstrip()):  # pasted from a chat
        input, text = replace(input, fenced=True), CODE_FENCE.sub("", text)
    kind = expected or _format_by_marks(input, text)
    if kind == "mediawiki":
        return Detected(replace(input, format=kind, layout=Layout(wrapped="<mediawiki" in text)))
    if kind in (None, "json", "jsonl") and (found := _detect_json(input, text, kind)):
        return found
    kind = kind or _format_by_lines(input, text)
    if kind in ("conll", "word-tags", "fasttext", "brat", "wet", "wikiextractor", "sogou"):
        return Detected(replace(input, format=kind))
    if kind in (None, "csv", "tsv") and (table := delimited.sample_table(text, input, kind, whole=whole)):
        layout, rows = table
        input = replace(input, format="tsv" if layout.delimiter == "\t" else "csv", layout=layout)
        return Detected(input, [dict(zip(layout.columns, cells, strict=False)) for _, _, cells in rows])
    return None


def _format_by_marks(input: Input, text: str) -> str | None:
    is_on_disk = input.member is None and Path(input.location).is_absolute()
    if is_on_disk and not input.purpose.every_row and tagged.annotations_of(Path(input.location)):
        return "brat"
    return "wet" if dumps.is_wet(text) else dumps.markup_format(text)


def _format_by_lines(input: Input, text: str) -> str | None:
    lines = text.split("\n", SAMPLE_SIZE)[:SAMPLE_SIZE]
    filled = [line for line in lines if line.strip()]
    if plain.is_fasttext(filled):
        return "fasttext"
    if input.suffixes & _CONLL_SUFFIXES or tagged.is_conll(lines):
        return "conll"
    return "word-tags" if tagged.is_word_tags(filled) else None


def _detect_json(input: Input, text: str, expected: str | None) -> Detected | None:
    named_json = bool(input.suffixes & {".json", ".jsonl", ".ndjson"})
    found = json_records.sample_json(text, expected=expected, named_json=named_json)
    if found is None:
        if not (named_json and text.lstrip().startswith(("{", "["))):
            return None
        if input.purpose.exact:  # the parser says what is wrong, and where
            return Detected(replace(input, format="json"))
        raise UserError(
            f"{input.name}, line 1: not JSON records (it begins {text.lstrip()[:40]!r}). "
            "Save it with a JSON library, or pass --format lines to read it as plain text."
        )
    records: list[Any] = [record for record in found.records if record is not None]
    if json_records.is_by_column(text):
        input = replace(input, format="json", layout=Layout(by_column=True))
        rows = islice(parse(Piece(input, input.size)), json_records.SAMPLE_RECORDS)
        return Detected(input, [row for _, row in rows if not isinstance(row, Skipped)])
    keys = dict.fromkeys(key for record in records if isinstance(record, dict) for key in record)
    # Streaming from inside an outer object passes over the rest of it unchecked, which only a corpus can afford.
    wrapped = found.wrapped and not input.purpose.exact
    layout = Layout(columns=tuple(keys)[:_MAX_JSON_KEYS], header_lines=found.header_lines, wrapped=wrapped)
    return Detected(replace(input, format=found.format, layout=layout), records)
