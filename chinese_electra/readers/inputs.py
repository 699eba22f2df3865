"""What to read and how: plain values that can be sent to a worker on another machine."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

from chinese_electra.common.errors import require_choice
from chinese_electra.readers.encodings import canonical_encoding

FORMATS = (
    "lines",
    "blank-lines",
    "article",
    "jsonl",
    "json",
    "csv",
    "tsv",
    "workbook",
    "parquet",
    "arrow",
    "conll",
    "word-tags",
    "fasttext",
    "brat",
    "wikiextractor",
    "mediawiki",
    "sogou",
    "wet",
)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides for what is otherwise detected from each file's content."""

    format: str | None = None
    encoding: str | None = None
    field: str | None = None
    """The key or column with the text. Join several with commas, and reach inside with dots: `title,段落.内容`."""

    def __post_init__(self) -> None:
        if self.format is not None:
            require_choice("format", self.format, FORMATS)
        if self.encoding is not None:
            canonical_encoding(self.encoding)


@dataclass(frozen=True, kw_only=True)
class ReadPurpose:
    """What the command needs of a file. It settles only what the content leaves open. The default is a corpus."""

    exact: bool = False
    """A task's file: a byte that does not decode stops the work, and a JSON value is held whole."""
    labels: bool = False
    """There must be columns, so commas are enough to show them."""
    every_row: bool = False
    """Results are joined to the rows, so blank ones count."""
    given: tuple[str, ...] = ()
    """The columns that flags name."""
    likely: tuple[str, ...] = ()
    """Further names by which to know a header."""
    strict_tags: bool = False
    """Entities whose CoNLL tags break the scheme are left out."""
    holds_predictions_too: bool = False
    """conlleval's form: token, gold tag, predicted tag."""


@dataclass(frozen=True)
class Quoting:
    """What a table's first rows show of how it was written."""

    is_used: bool | None = None
    """Whether its writer put quotes round the cells that need them. None if nothing shows."""
    labels: tuple[frozenset[str], ...] = ()
    """For each column, the short values that recur in it."""


KeyPath = tuple[str, ...]
"""The keys that lead from a record to a text."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where the text lies in a file of records.

    The `repr` of this, `Input` and `Piece` is hashed into the keys of stored jobs. Renaming a field makes unfinished
    corpora start again, so a new field needs `repr=False`.
    """

    text_paths: tuple[KeyPath, ...] = ()
    """Joined in this order. Empty where each record is itself a text."""
    chosen_by_user: bool = False
    columns: tuple[str, ...] = ()
    """A table's column names, or the keys seen in JSON records."""
    delimiter: str = ","
    header_lines: int = 0
    wrapped: bool = False
    """Whether records lie inside an outer object or element, as in `{"RECORDS": [...]}` and `<mediawiki>`."""
    by_column: bool = dataclasses.field(default=False, repr=False)
    """JSON as pandas writes it by default: column → row number → cell."""
    header: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    quoting: Quoting = dataclasses.field(default=Quoting(), repr=False)
    ends_in_text: bool = dataclasses.field(default=False, repr=False)
    """Whether the last column is the only text, so that cells beyond it can only be more of it."""
    sheet: str | None = dataclasses.field(default=None, repr=False)
    notes: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    """Messages about guesses that leave a line out."""


@dataclass(frozen=True, kw_only=True)
class Input:
    """One file, one member of a zip archive or one sheet of a workbook, and how it will be read."""

    name: str
    size: int
    """Bytes as stored, so before decompression."""
    stamp: str
    """Changes when the content may have."""
    format: str
    encoding: str | None = None
    field: str | None = None
    compression: str | None = None
    location: str = ""
    """An absolute path or a hub address."""
    member: int | None = None
    """Which entry of a zip archive."""
    layout: Layout = Layout()
    archive_size: int = dataclasses.field(default=0, repr=False)
    fenced: bool = dataclasses.field(default=False, repr=False)
    """Whether the data lies inside a Markdown code fence."""
    purpose: ReadPurpose = dataclasses.field(default=ReadPurpose(), repr=False)

    @property
    def suffixes(self) -> set[str]:
        return {f".{part}" for part in self.name.rpartition("/")[2].lower().split(".")[1:][-2:]}


class Detected(NamedTuple):
    input: Input
    sample: list[Any] | None = None
    """The first records, in a format where the text's field has to be chosen."""


@dataclass(frozen=True)
class Piece:
    """A part of an input that can be read without the others."""

    input: Input
    size: int
    """This piece's share of `input.size`."""
    start: int = 0
    end: int | None = None
    """Bytes, or rows in a table. None is the end of the input."""
    first_line: int = 1
