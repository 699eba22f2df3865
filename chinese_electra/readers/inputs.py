"""What to read and how: plain values that can be sent to a worker on another machine."""

from dataclasses import dataclass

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
    "parquet",
    "arrow",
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


KeyPath = tuple[str, ...]
"""The keys that lead from a record to a text."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where the text lies in a file of records."""

    text_paths: tuple[KeyPath, ...] = ()
    """Joined in this order. Empty where each record is itself a text."""
    chosen_by_user: bool = False
    columns: tuple[str, ...] = ()
    """A table's column names, or the keys seen in JSON records."""
    delimiter: str = ","
    header_lines: int = 0
    wrapped: bool = False
    """Whether records lie inside an outer object or element, as in `{"RECORDS": [...]}` and `<mediawiki>`."""


@dataclass(frozen=True, kw_only=True)
class Input:
    """One file, one member of a zip archive or one shard of a hub data set, and how it will be read."""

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
    """Which entry of a zip archive, or which shard of a hub data set."""
    layout: Layout = Layout()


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
