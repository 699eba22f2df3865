"""Excel and OpenDocument workbooks, as rows of text. A sheet is chosen by its contents, or as in `book.xlsx:Sheet2`."""

import datetime
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.compression import check_expansion, decompressed, open_zip, open_zip_member
from chinese_electra.readers.files import open_stored
from chinese_electra.readers.records import SAMPLE_SIZE, Cells, Note, quote

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 20_000_000
"""From A1 to a sheet's last filled row and column. A sheet is held in memory whole."""
_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_TELLING_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
# What a script leaves. A spreadsheet program saves each formula's value too, and marks an empty one as a string.
_UNCOMPUTED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')
_SCANNED_BYTES = 16 << 20


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """Excel allows no colon in a sheet's name, and a file that really has the whole name comes first."""
    name, _, sheet = path.name.rpartition(":")
    if name and sheet and not path.exists() and path.with_name(name).is_file():
        return path.with_name(name), sheet
    return path, None


def is_workbook(path: Path) -> bool:
    """By contents alone: many an exported `.xls` is text, and many a `.csv` a renamed workbook."""
    if not path.is_file():  # a pipe can be read only once
        return False
    with open_stored(path) as stored:
        head = stored.read(4)
        if head == _ZIP:
            with open_zip(stored, str(path)) as archive:
                return not _TELLING_MEMBERS.isdisjoint(archive.namelist())
    return head == _COMPOUND_FILE


def read_sheet(
    path: Path, wanted: str | None, holds_examples: Callable[[list[Cells]], bool], note: Note
) -> tuple[str, list[Cells]]:
    """The sheet's name, and its rows with their numbers."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise UserError(f"{path} is a workbook. Run `pip install python-calamine`, or save it as CSV.") from None

    _check_archive(path, note)
    with open_stored(path) as stored, _reading(path):
        book = calamine.CalamineWorkbook.from_filelike(stored)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        if wanted is not None:
            name = _named(path, wanted, [sheet.name for sheet in sheets])
            return name, _rows(path, book.get_sheet_by_name(name))
        visible = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
        if len(visible) > 1:
            heads = {name: _rows(path, book.get_sheet_by_name(name), SAMPLE_SIZE) for name in visible}
            filled = [name for name, rows in heads.items() if any(any(cells) for _, cells in rows)]
            visible = [name for name in filled if holds_examples(heads[name])] or filled
            if len(visible) > 1:
                raise UserError(
                    f"{path}: the examples could be in any of the sheets {_listed(visible)}. Name one after a colon, "
                    f"as in {f'{path}:{visible[0]}'!r}."
                )
            if others := [name for name in filled if name not in visible]:
                note(f"reading the sheet {quote(visible[0])}, and not {_listed(others)}. Write FILE:SHEET for another.")
        if not visible:
            raise UserError(f"{path} holds no examples. Check the path.")
        return visible[0], _rows(path, book.get_sheet_by_name(visible[0]))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    import python_calamine as calamine

    try:
        yield
    except calamine.PasswordError:
        raise UserError(f"{path} has a password. Save a copy without one.") from None
    except BaseException as error:  # a panic in the library's Rust is no Exception, and its class cannot be imported
        if not isinstance(error, calamine.CalamineError | ValueError) and type(error).__name__ != "PanicException":
            raise
        raise UserError(f"{path} cannot be read as a workbook ({error}). Save it again, or save it as CSV.") from None


def _check_archive(path: Path, note: Note) -> None:
    with open_stored(path) as stored:
        if stored.read(4) != _ZIP:
            return
        with open_zip(stored, str(path)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist() if "/media/" not in member.filename)
            check_expansion(str(path), path.stat().st_size, unpacked)
            if unpacked > MAX_UNPACKED_BYTES:
                raise UserError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Save the sheet as CSV.")
            for member in archive.infolist():
                if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                    continue
                packed = open_zip_member(archive, member, str(path))
                with packed, decompressed(packed, str(path), member.file_size, in_archive=True) as (sheet, _):
                    if _UNCOMPUTED.search(sheet.read(_SCANNED_BYTES)):
                        note("some formulas have no saved value, and are read as empty. Open the file and save it.")
                        return


def _named(path: Path, wanted: str, names: list[str]) -> str:
    if found := [name for name in names if name.strip().casefold() == wanted.strip().casefold()]:
        return wanted if wanted in found else found[0]
    if wanted in map(str, range(1, len(names) + 1)):
        return names[int(wanted) - 1]
    raise UserError(f"{path} has no sheet {quote(wanted)}, only {_listed(names)}. Name one of those.")


def _listed(names: list[str]) -> str:
    return ", ".join(map(quote, names[:12])) + ", …" * (len(names) > 12)


def _rows(path: Path, sheet: Any, count: int | None = None) -> list[Cells]:
    last_row, last_column = sheet.end or (0, 0)
    if (last_row + 1) * (last_column + 1) > MAX_CELLS:
        raise UserError(
            f"{path}: the sheet {quote(sheet.name)} reaches row {last_row + 1:,} and column {last_column + 1:,}, "
            f"which is over {MAX_CELLS:,} cells. Delete any stray cell far from the table, or save it as CSV."
        )
    rows = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=count)]
    # A label merged down several rows belongs to each. A title merged across columns stays one cell.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and any(row):
                row[left] = rows[top][left]
    return list(enumerate(rows, 1))


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"  # all the digits that a spreadsheet shows
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return re.sub(r"\r\n?", "\n", str(value)).strip()
