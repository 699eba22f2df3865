"""Write rows as CSV, xlsx, Parquet or JSON Lines, in bounded memory. Text stays text in a spreadsheet."""

import csv
import json
import math
import pickle
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import atomic_file
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.features import chunks

Row = dict[str, Any]
"""A row may lack some of the columns."""

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CELL_CHARACTERS = 32_767
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# Excel shows a number of over 11 digits as 1.2E+11, and drops leading zeros. Such values are ids, and stay text.
_EXCEL_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,10})(\.[0-9]+)?")
# xlsx writes what XML cannot hold as _xHHHH_, so the underscore of a text that looks like that is escaped too.
_XLSX_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ROW_GROUP_ROWS = 10_000
_ROW_GROUP_CHARACTERS = 16 << 20


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """The ending of `path` chooses the format. The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as partial:
        WRITERS[path.suffix.lower()](partial, columns, rows)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)  # Parquet has dates and decimals


def _as_text(value: Any) -> str:
    return _as_json(value) if isinstance(value, list | dict) else str(value)


def _write_jsonl(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    # Half of a surrogate pair, which JSON input can hold, is written as the escape that it came as.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for row in rows:
            file.write(_as_json({name: None if _is_missing(value) else value for name, value in row.items()}) + "\n")


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    # Without a byte-order mark, Excel reads the file in the system's code page.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_csv_cell, columns))
        writer.writerows([_csv_cell(row.get(name)) for name in columns] for row in rows)


def _csv_cell(value: Any) -> Any:
    """CSV has no types, so only a leading apostrophe stops a spreadsheet from running a text as a formula."""
    if _is_missing(value):
        return ""
    if isinstance(value, int | float):
        return value
    text = _as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def check_fits_excel(record: Record, number: int) -> None:
    """Refuse the `number`th row of a table if a sheet would drop it or cut it short."""
    if number >= EXCEL_ROWS:
        raise record.error(f"a sheet holds only {EXCEL_ROWS - 1:,} rows below its header. Use .csv or .parquet.")
    for name, value in record.fields.items():
        if _overflows_cell(_xlsx_value(value)):
            raise record.error(
                f"{quote(name)} is longer than the {EXCEL_CELL_CHARACTERS:,} characters that a cell holds. "
                "Use .parquet or .jsonl."
            )


def _overflows_cell(value: Any) -> bool:
    """Excel counts UTF-16 units."""
    return isinstance(value, str) and len(value.encode("utf-16-le")) > 2 * EXCEL_CELL_CHARACTERS


def _xlsx_value(value: Any) -> Any:
    if _is_missing(value) or value == "":
        return None
    if isinstance(value, bool) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = _as_text(value)
    # The cells of a table are read as text. One that a number spells exactly becomes a number again.
    if _EXCEL_NUMBER.fullmatch(text) and f"{float(text):.15g}" == text != "-0":
        return float(text)
    return _XLSX_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _write_xlsx(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(columns) > EXCEL_COLUMNS:
        raise UserError(f"A sheet holds {EXCEL_COLUMNS:,} columns, and {len(columns):,} are needed. Use .parquet.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    sheet.freeze_panes = "A2"

    def cell(value: Any, name: str, number: int) -> Any:
        value = _xlsx_value(value)
        if not isinstance(value, str):
            return value
        if _overflows_cell(value):  # openpyxl would cut it silently
            raise UserError(f"{quote(name)} of row {number:,} is too long for a cell. Use .parquet or .jsonl.")
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # or "=1+1" would be a formula, and "#N/A" an error
        return text

    try:
        sheet.append([cell(name, name, 0) for name in columns])
        for number, row in enumerate(rows, 1):
            sheet.append([cell(row.get(name), name, number) for name in columns])
    finally:
        sheet.close()
    book.save(path)


def _write_parquet(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """A column's type is known only after its last row, so the rows wait in a temporary file until then."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    types: dict[str, Any] = dict.fromkeys(columns, pa.null())
    with tempfile.TemporaryFile(dir=path.parent) as waiting:
        groups = 0
        for group in chunks(rows, lambda row: len(str(row)), _ROW_GROUP_CHARACTERS, _ROW_GROUP_ROWS):
            by_column = {name: [row.get(name) for row in group] for name in columns}
            types = {name: _common_type(types[name], values) for name, values in by_column.items()}
            pickle.dump(by_column, waiting)
            groups += 1
        waiting.seek(0)
        schema = pa.schema([(name, pa.string() if kind is None else kind) for name, kind in types.items()])
        with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
            for _ in range(groups):
                by_column = pickle.load(waiting)
                as_text = {name: list(map(_parquet_text, by_column[name])) for name in columns if types[name] is None}
                try:
                    writer.write_table(pa.table(by_column | as_text, schema))
                except pa.ArrowException as error:
                    raise UserError(f"A column's values do not fit one Parquet type ({error}). Use .jsonl.") from error


def _common_type(earlier: Any, values: list[Any]) -> Any:
    """The Arrow type that holds `values` and the `earlier` type. None if there is none, and the column becomes text."""
    import pyarrow as pa

    if earlier is None:
        return None
    try:
        schemas = [pa.schema([("values", kind)]) for kind in (earlier, pa.array(values).type)]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None
    return None if "struct<>" in str(common) else common  # Parquet cannot store an object without keys


def _parquet_text(value: Any) -> str | None:
    return None if _is_missing(value) else _as_text(value).encode("utf-8", "backslashreplace").decode()


WRITERS = {".csv": _write_csv, ".xlsx": _write_xlsx, ".parquet": _write_parquet, ".jsonl": _write_jsonl}
