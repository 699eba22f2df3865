"""Parquet and Arrow. Rows are read a few at a time, and for a corpus only their columns of text."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from chinese_electra.readers.compression import UnreadableError, check_expansion
from chinese_electra.readers.encodings import MARK_BAD_BYTES
from chinese_electra.readers.formats.framing import Parsed, Skipped
from chinese_electra.readers.formats.json_sample import SAMPLE_RECORDS
from chinese_electra.readers.hub import is_hub_address
from chinese_electra.readers.inputs import Input, Piece
from chinese_electra.readers.opening import open_seekable

_BATCH_ROWS = 256
_MAX_PIECES_PER_GROUP = 8
"""A piece inside a row group must decode the rows before it, so their number is kept small."""


def columnar_format(head: bytes) -> str | None:
    if head.startswith(b"PAR1\x15") or (head.startswith(b"PAR1") and b"\0" in head[:64]):
        return "parquet"
    return "arrow" if head.startswith(b"ARROW1\0\0") or (head[:4] == b"\xff" * 4 and head[7:8] == b"\0") else None


@contextmanager
def _opened(input: Input, *, briefly: bool = False) -> Iterator[Any]:
    """Yield a ParquetFile, or an iterator over an Arrow file's batches."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with ExitStack() as stack:
            stream = stack.enter_context(open_seekable(input, briefly=briefly))
            if input.format == "parquet":
                yield pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
                return
            is_file = stream.read(6) == b"ARROW1"
            stream.seek(0)
            if not input.compression and not is_hub_address(input.location):
                stream = stack.enter_context(pa.memory_map(input.location))  # so that skipping a batch is free
            if is_file:
                file = pa.ipc.open_file(stream)
                yield (file.get_batch(index) for index in range(file.num_record_batches))
            else:
                yield iter(pa.ipc.open_stream(stream))
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        problem = f"the {input.format} file is cut short or damaged ({cause}). Fetch it again, or leave it out."
        raise UnreadableError(input.name, problem) from error


def sample_rows(input: Input) -> list[Any]:
    with _opened(input, briefly=True) as file:
        for batch in file.iter_batches(SAMPLE_RECORDS, use_threads=False) if input.format == "parquet" else file:
            if batch.num_rows:
                textual = [index for index, field in enumerate(batch.schema) if _may_hold_text(field.type)]
                rows = _to_rows(batch.select(textual).slice(0, SAMPLE_RECORDS))
                return [row for row in rows if not isinstance(row, Skipped)] or [{}]
    return []


def _may_hold_text(kind: Any) -> bool:
    return any(word in str(kind) for word in ("string", "binary", "null"))


def split_rows(input: Input, piece_bytes: int) -> list[Piece]:
    with _opened(input) as file:
        if input.format == "parquet":
            groups = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
        else:
            groups = [sum(batch.num_rows for batch in file)]
    total = sum(groups)
    rows_per_piece = max(total * piece_bytes // input.size, 1)
    starts, row = [0], 0
    for rows in filter(None, groups):
        if row - starts[-1] >= rows_per_piece:
            starts.append(row)
        parts = min(rows // rows_per_piece, _MAX_PIECES_PER_GROUP)
        starts += [row + rows * part // parts for part in range(1, parts)]
        row += rows
    if len(starts) == 1:
        return [Piece(input, input.size)]
    return [
        Piece(input, input.size * end // total - input.size * start // total, start, end, start + 1)
        for start, end in zip(starts, [*starts[1:], total], strict=True)
    ]


def parse_columnar(piece: Piece) -> Parsed:
    columns = list(dict.fromkeys(path[0] for path in piece.input.layout.text_paths))
    with _opened(piece.input) as file:
        if piece.input.format == "parquet" and (missing := set(columns) - set(file.schema_arrow.names)):
            problem = f"unlike the files beside it, it has no column '{min(missing)}'. Give it as an input of its own."
            raise UnreadableError(piece.input.name, problem)
        row, batches = _parquet_batches(file, piece, columns) if piece.input.format == "parquet" else (0, file)
        for batch in batches:
            end = batch.num_rows if piece.end is None else min(batch.num_rows, piece.end - row)
            for start in range(max(piece.start - row, 0), end, _BATCH_ROWS):
                part = batch.slice(start, min(_BATCH_ROWS, end - start))
                yield from enumerate(_to_rows(part.select(columns)) if columns else _whole_rows(part), row + start + 1)
            row += batch.num_rows
            if piece.end is not None and row >= piece.end:
                return


def _parquet_batches(file: Any, piece: Piece, columns: list[str]) -> tuple[int, Iterator[Any]]:
    """The number of the first row, and the batches of the row groups that the piece touches."""
    groups, first_row, row, unpacked = [], 0, 0, 0
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        if row + group.num_rows <= piece.start:
            first_row = row + group.num_rows
        elif piece.end is None or row < piece.end:
            groups.append(index)
        row += group.num_rows
        unpacked += group.total_byte_size
    check_expansion(piece.input.name, piece.input.size, unpacked)
    batch_rows = max(1, min(_BATCH_ROWS, (16 << 20) * row // max(unpacked, 1)))  # fewer where rows are whole books
    return first_row, file.iter_batches(batch_rows, row_groups=groups, columns=columns or None, use_threads=False)


def _whole_rows(batch: Any) -> list[Any]:
    """With every column, and with the names of classes and tags, which `datasets` stores as numbers."""
    rows, names = _to_rows(batch), _class_names(batch.schema)
    for row in rows:
        for column, value in row.items() if isinstance(row, dict) else ():
            if isinstance(value, bytes):
                row[column] = value.decode("utf-8", MARK_BAD_BYTES)
            elif column in names:
                named = names[column].get  # -1 is no label
                row[column] = list(map(named, value)) if isinstance(value, list) else named(value)
    return rows


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        kinds = {
            name: feature.get("feature", feature) for name, feature in features.items() if isinstance(feature, dict)
        }
        return {name: dict(enumerate(kind["names"])) for name, kind in kinds.items() if "names" in kind}
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}


def _to_rows(batch: Any) -> list[Any]:
    batch.validate()  # pyarrow trusts a damaged file's offsets, and crashes on them
    try:
        for column in batch.columns:
            _check_offsets(column)
        return batch.to_pylist()
    except UnicodeDecodeError as error:
        if batch.num_rows == 1:
            sample = error.object.decode("utf-8", "replace")
            return [Skipped("bad_encoding", sample, "a text is not valid UTF-8. Correct it, or delete the row.")]
        return [row for index in range(batch.num_rows) for row in _to_rows(batch.slice(index, 1))]


def _check_offsets(column: Any) -> None:
    import pyarrow as pa

    try:
        column.validate(full=True)
    except pa.ArrowInvalid as error:
        if "UTF8" not in str(error):  # that costs only its own row
            raise
