"""Work out an input's compression, encoding, format and text field from its first bytes."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columnar import columnar_format, sample_rows
from chinese_electra.readers.encodings import SAMPLE_BYTES, find_bad_character
from chinese_electra.readers.fields import choose_paths, field_label
from chinese_electra.readers.files import decode_blocks, read_sample, require_encoding
from chinese_electra.readers.inputs import Input, Layout, ReadOptions
from chinese_electra.readers.json_sample import sample_json
from chinese_electra.readers.opening import open_content
from chinese_electra.readers.plain import plain_format
from chinese_electra.readers.tables import sample_table
from chinese_electra.readers.tagged import tagged_format
from chinese_electra.readers.wet import is_wet

_PLAIN_SAMPLE_BYTES = 1 << 20
"""Long documents put the blank lines between them far apart."""
_MAX_JSON_KEYS = 64
_OTHER_FILES = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    b"%PDF-": "a PDF. Extract its text first",
    b"Rar!\x1a": "a RAR archive. Unpack it first",
    b"7z\xbc\xaf": "a 7z archive. Unpack it first",
    b"\xd0\xcf\x11\xe0": "an Office document. Save it as CSV or plain text",
}


def detect(input: Input, options: ReadOptions) -> Input:
    """Fill in an input of which only the name, place and size are known."""
    with open_content(input) as (content, layers):
        input = replace(input, compression="+".join(layers) or None)
        head = read_sample(content)
        _refuse_other_files(head, input.name)
        kind = options.format or columnar_format(head)
        if kind in ("parquet", "arrow"):
            input = replace(input, format=kind)
            return with_fields(input, sample_rows(input), options)

        input = replace(input, encoding=require_encoding(head, input.name, options.encoding))
        text = _decode(head[: 4 * SAMPLE_BYTES], input)
        if len(head) < SAMPLE_BYTES and not text.strip():
            return replace(input, format="empty")
        if detected := _detect_records(input, text, options, whole=len(head) < SAMPLE_BYTES):
            return detected
        if kind is None and len(head) >= SAMPLE_BYTES:
            text = _decode(head[:_PLAIN_SAMPLE_BYTES] + content.read(max(_PLAIN_SAMPLE_BYTES - len(head), 0)), input)
        return replace(input, format=kind or plain_format(text))


def with_fields(input: Input, records: list[Any], options: ReadOptions) -> Input:
    paths = choose_paths(records, input.name, options.field)
    layout = replace(input.layout, text_paths=paths, chosen_by_user=options.field is not None)
    return replace(input, field=field_label(paths), layout=layout)


def _decode(head: bytes, input: Input) -> str:
    return "".join(decode_blocks(iter([head]), input.encoding or "utf-8")).replace("\ufeff", "")


def _refuse_other_files(head: bytes, name: str) -> None:
    if head[257:262] == b"ustar" and b"\0" in head[:257]:
        raise UserError(f"{name} is a tar archive. Unpack it first, and give the folder.")
    for signature, advice in _OTHER_FILES.items():
        if head.startswith(signature):
            raise UserError(f"{name} is {advice}, or leave it out.")


def _detect_records(input: Input, text: str, options: ReadOptions, *, whole: bool) -> Input | None:
    """The content decides. The file's name only settles what the content leaves open."""
    if find_bad_character(text) >= 0:  # a bad byte in a header or a first record must not decide the file's fate
        text = text.encode("utf-8", "ignore").decode()
    expected = options.format
    suffixes = {suffix.lower() for suffix in PurePath(input.name).suffixes[-2:]}
    kind = expected or ("wet" if is_wet(text) else tagged_format(text))
    if kind == "mediawiki":
        return replace(input, format=kind, layout=Layout(wrapped="<mediawiki" in text))
    if kind and expected is None:
        return replace(input, format=kind)

    named_json = bool(suffixes & {".json", ".jsonl", ".ndjson"})
    if expected in (None, "json", "jsonl") and (found := sample_json(text, expected=expected, named_json=named_json)):
        records = [record for record in found.records if record is not None]
        keys = dict.fromkeys(key for record in records if isinstance(record, dict) for key in record)
        layout = Layout(columns=tuple(keys)[:_MAX_JSON_KEYS], header_lines=found.header_lines, wrapped=found.wrapped)
        return with_fields(replace(input, format=found.format, layout=layout), records, options)
    if expected is None and named_json and text.lstrip().startswith(("{", "[")):
        raise UserError(
            f"{input.name}, line 1: not JSON records (it begins {text.lstrip()[:40]!r}). "
            "Save it with a JSON library, or pass --format lines to read it as plain text."
        )

    if expected in (None, "csv", "tsv"):
        text += "" if whole else '\n"'  # the sample may end inside a quoted cell
        table = sample_table(text, input.name, expected=expected, named_table=bool(suffixes & {".csv", ".tsv"}))
        if table:
            layout = Layout(columns=table.columns, delimiter=table.delimiter, header_lines=table.header_lines)
            input = replace(input, format="tsv" if table.delimiter == "\t" else "csv", layout=layout)
            records = [dict.fromkeys(table.columns), *table.records]
            # With no rows there is no field to guess, but one that the user named must still be a column.
            return with_fields(input, records if table.records or options.field is not None else [], options)
        if expected:
            raise UserError(f"{input.name}: its first rows do not form a {expected} table. Check --format.")
    return None
