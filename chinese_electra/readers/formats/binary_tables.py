"""Tables that are not text: Parquet and Arrow files, and Excel and OpenDocument workbooks."""

import datetime
import inspect
import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import LABEL_NAMES, QUESTION_NAMES, TEXT_NAMES, is_named, repeats_like_labels
from chinese_electra.readers.compression import (
    UnreadableError,
    check_expansion,
    decompressed,
    is_office_package,
    open_zip,
    open_zip_member,
)
from chinese_electra.readers.encodings import MARK_BAD_BYTES
from chinese_electra.readers.formats import tagged
from chinese_electra.readers.formats.headers import MOST_TITLE_ROWS, Row, layout_of, records_of
from chinese_electra.readers.formats.json_records import SAMPLE_RECORDS
from chinese_electra.readers.hub import is_hub_address
from chinese_electra.readers.inputs import Detected, Input, Layout, Piece
from chinese_electra.readers.opening import open_seekable
from chinese_electra.readers.records import SAMPLE_SIZE, Parsed, Skipped, quote

# --- Parquet and Arrow. Rows are read a few at a time, and for a corpus only their columns of text.

_BATCH_ROWS = 256
_MAX_PIECES_PER_GROUP = 8
"""A piece inside a row group must decode the rows before it, so their number is kept small."""


def columnar_format(head: bytes) -> str | None:
    if head.startswith(b"PAR1\x15") or (head.startswith(b"PAR1") and b"\0" in head[:64]):
        return "parquet"
    return "arrow" if head.startswith(b"ARROW1\0\0") or (head[:4] == b"\xff" * 4 and head[7:8] == b"\0") else None


@contextmanager
def _opened_columnar(input: Input, *, head_only: bool = False) -> Iterator[Any]:
    """Yield a ParquetFile, or an iterator over an Arrow file's batches."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with ExitStack() as stack:
            stream = stack.enter_context(open_seekable(input, head_only=head_only))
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
    with _opened_columnar(input, head_only=True) as file:
        for batch in file.iter_batches(SAMPLE_RECORDS, use_threads=False) if input.format == "parquet" else file:
            if batch.num_rows:
                textual = [index for index, field in enumerate(batch.schema) if _may_hold_text(field.type)]
                rows = _to_rows(batch.select(textual).slice(0, SAMPLE_RECORDS))
                return [row for row in rows if not isinstance(row, Skipped)] or [{}]
    return []


def _may_hold_text(kind: Any) -> bool:
    return any(word in str(kind) for word in ("string", "binary", "null"))


def split_rows(input: Input, piece_bytes: int) -> list[Piece]:
    with _opened_columnar(input) as file:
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
    with _opened_columnar(piece.input) as file:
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
        if "UTF8" not in str(error):  # bad UTF-8 loses only its own row
            raise


# --- Excel and OpenDocument workbooks. Each visible sheet is a table, or two columns of CoNLL.

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 20_000_000
"""From A1 to a sheet's last filled row and column. A sheet is held in memory whole."""
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_EXCEL_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin"}
# A formula without a value, as scripts write them. Spreadsheet programs save the value, and an empty one as a string.
_UNCOMPUTED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')
_SCANNED_BYTES = 16 << 20


def workbook_format(head: bytes) -> str | None:
    """Judged by content alone: an exported `.xls` is often text, and a `.csv` may be a renamed workbook."""
    return "workbook" if head.startswith(_COMPOUND_FILE) or is_office_package(head) else None


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx:Sheet2`. Excel allows no colon in a sheet's name, and a file that has the whole name comes first."""
    name, _, sheet = path.name.rpartition(":")
    if name and sheet and not path.exists() and path.with_name(name).is_file():
        return path.with_name(name), sheet
    return path, None


def detect_sheets(input: Input, wanted: str | None) -> list[Detected]:
    """The sheet that is `wanted`, or else each visible one that holds something."""
    found = []
    with _opened_workbook(input) as book:
        notes = book.notes()
        for name in book.visible() if wanted is None else [book.named(wanted)]:
            rows = book.rows(name)
            filled = [row for row in rows if any(map(str.strip, row[2]))][:SAMPLE_SIZE]
            if not filled:
                continue
            if tagged.is_conll([text for _, text in _as_lines(rows[:SAMPLE_SIZE])]):
                layout, sample = Layout(), []
            else:
                layout = layout_of(filled, len(filled[0][2]), input.purpose, "row")
                body = (cells for number, _, cells in filled if number > layout.header_lines)
                sample = [dict(zip(layout.columns, cells, strict=True)) for cells in body]
            layout = replace(layout, sheet=name, notes=(*notes, *layout.notes))
            found.append(Detected(replace(input, layout=layout), sample))
    return found


def choose_sheet(sheets: list[Detected], note: Callable[[str], None]) -> Input:
    """The one that holds the examples, as against notes, totals or a key to the labels."""
    likely = [sheet.input for sheet in sheets if _holds_examples(sheet)] or [sheet.input for sheet in sheets]
    chosen, names = likely[0], [str(input.layout.sheet) for input in likely]
    if len(likely) > 1:
        raise UserError(
            f"{chosen.name}: the examples could be in any of the sheets {_listed(names)}. Name one after a colon, "
            f"as in {f'{chosen.name}:{names[0]}'!r}."
        )
    others = [str(sheet.input.layout.sheet) for sheet in sheets if sheet.input is not chosen]
    note(f"reading the sheet {quote(names[0])}, and not {_listed(others)}. Write FILE:SHEET for another.")
    return chosen


def _holds_examples(sheet: Detected) -> bool:
    names, needs_labels = sheet.input.layout.columns, sheet.input.purpose.labels
    sample = sheet.sample or []
    columns = [column for name in names if any(column := [record[name] for record in sample])]
    if not names:  # CoNLL
        return True
    if sample and any(is_named(name, TEXT_NAMES, QUESTION_NAMES) for name in names):
        return not needs_labels or len(columns) > 1
    if len(columns) > 1 and any(map(repeats_like_labels, columns)):
        return True
    return not needs_labels and len(sample) > MOST_TITLE_ROWS and not any(is_named(n, LABEL_NAMES) for n in names)


def parse_sheet(piece: Piece) -> Parsed:
    input, layout = piece.input, piece.input.layout
    with _opened_workbook(input) as book:
        rows = book.rows(str(layout.sheet))
    if not layout.columns:
        return tagged.parse_lines(_as_lines(rows), input.purpose, "row")
    return records_of(rows[layout.header_lines :], input)


def _as_lines(rows: list[Row]) -> Iterator[tuple[int, str]]:
    return ((number, "\t".join(cells).rstrip()) for number, _, cells in rows)


@contextmanager
def _opened_workbook(input: Input) -> Iterator["_Book"]:
    try:
        import python_calamine as calamine
    except ImportError:
        raise UserError(f"{input.name} is a workbook. Run `pip install python-calamine`, or save it as CSV.") from None
    try:
        with open_seekable(input) as stream:
            yield _Book(stream, input, calamine)
    except calamine.PasswordError:
        raise UserError(f"{input.name} has a password. Save a copy without one.") from None
    except BaseException as error:  # a Rust panic is not an Exception, and its class cannot be imported
        if not isinstance(error, calamine.CalamineError | ValueError) and type(error).__name__ != "PanicException":
            raise
        raise UserError(
            f"{input.name} is an Office document that cannot be read as a workbook ({error}). "
            "Save it again, or as CSV or plain text."
        ) from None


class _Book:
    def __init__(self, stream: IO[bytes], input: Input, calamine: Any) -> None:
        self._name, self._calamine = input.name, calamine
        self._archive = open_zip(stream, input.name) if is_office_package(stream.read(64)) else None
        if self._archive:
            unpacked = sum(each.file_size for each in self._archive.infolist() if "/media/" not in each.filename)
            check_expansion(input.name, input.size, unpacked)
            if unpacked > MAX_UNPACKED_BYTES:
                raise UserError(f"{input.name} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Save the sheet as CSV.")
        # The library finds no merged cells in OpenDocument files, and from version 0.12 refuses to be asked.
        self._has_merged_cells = not self._archive or not _EXCEL_MEMBERS.isdisjoint(self._archive.namelist())
        stream.seek(0)
        self._book = calamine.CalamineWorkbook.from_filelike(stream)
        self._sheets = [each for each in self._book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]

    def visible(self) -> list[str]:
        return [sheet.name for sheet in self._sheets if sheet.visible == self._calamine.SheetVisibleEnum.Visible]

    def named(self, wanted: str) -> str:
        names = [sheet.name for sheet in self._sheets]
        if found := [name for name in names if name.strip().casefold() == wanted.strip().casefold()]:
            return wanted if wanted in found else found[0]
        if wanted in map(str, range(1, len(names) + 1)):
            return names[int(wanted) - 1]
        raise UserError(f"{self._name} has no sheet {quote(wanted)}, only {_listed(names)}. Name one of those.")

    def notes(self) -> list[str]:
        for member in self._archive.infolist() if self._archive else ():
            if self._archive and re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                packed = open_zip_member(self._archive, member, self._name)
                with packed, decompressed(packed, self._name, member.file_size, in_archive=True) as (sheet, _):
                    if _UNCOMPUTED.search(sheet.read(_SCANNED_BYTES)):
                        return ["some formulas have no saved value, and are read as empty. Open the file and save it."]
        return []

    def rows(self, name: str) -> list[Row]:
        load = self._book.get_sheet_by_name
        can_choose = "load_merged_cells" in inspect.signature(load).parameters
        sheet = load(name, load_merged_cells=self._has_merged_cells) if can_choose else load(name)
        last_row, last_column = sheet.end or (0, 0)
        if (last_row + 1) * (last_column + 1) > MAX_CELLS:
            raise UserError(
                f"{self._name}: the sheet {quote(name)} reaches row {last_row + 1:,} and column {last_column + 1:,}, "
                f"which is over {MAX_CELLS:,} cells. Delete any stray cell far from the table, or save it as CSV."
            )
        rows = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
        # A label merged down several rows belongs to each. A title merged across columns stays one cell.
        for (top, left), (bottom, _) in (sheet.merged_cell_ranges or ()) if self._has_merged_cells else ():
            for row in rows[top + 1 : bottom + 1]:
                if left < len(row) and any(row):
                    row[left] = rows[top][left]
        used = [place for place, column in enumerate(zip(*rows, strict=True)) if any(column)]
        if len(used) == 1:  # to have a header, a lone column need not be the first
            rows = [[row[used[0]]] for row in rows]
        return [(number, number, cells) for number, cells in enumerate(rows, 1)]


def _listed(names: list[str]) -> str:
    return ", ".join(map(quote, names[:12])) + (", …" if len(names) > 12 else "")


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"  # all the digits that a spreadsheet shows
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)
