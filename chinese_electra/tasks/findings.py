"""What `check-data` works on and reports: a file read with each example's place in it, and findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote

if TYPE_CHECKING:
    from chinese_electra.tasks.kinds.base import Kind

_PLACES_KEPT = 5
Level = Literal["error", "warning", "note"]
"""An error stops `finetune`. A warning can spoil the model or its score. A note is worth knowing."""


@dataclass(frozen=True)
class Place:
    file: str
    place: str
    found: str


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    count: int
    message: str
    """What `count` counts."""
    remedy: str
    places: Sequence[Place]


def finding(
    check: str, level: Level, places: Sequence[Place], message: str, remedy: str, count: int | None = None
) -> Iterator[Finding]:
    """One finding, or none if there are no places. Errors and bad spans keep every place, as each needs correcting."""
    if places:
        shown = places if level == "error" or check == "bad_spans" else places[:_PLACES_KEPT]
        yield Finding(check, level, len(places) if count is None else count, message, remedy, list(shown))


def share(part: float, whole: float) -> str:
    fraction = part / max(whole, 1)
    return f"{fraction:.1%}" if fraction >= 0.001 else f"{fraction:.3%}"


@dataclass(frozen=True)
class CheckedExample:
    example: Any
    record: Record


@dataclass
class CheckedFile:
    file: DataFile
    kind: "Kind"
    columns: Columns
    items: list[CheckedExample] = field(default_factory=list)
    """The examples that have a text and a label, less any bad spans."""
    rows: list[CheckedExample] = field(default_factory=list)
    """The same before the rows of one example are merged."""
    unlabelled: list[Place] = field(default_factory=list)
    bad_rows: list[Place] = field(default_factory=list)
    bad_spans: list[Place] = field(default_factory=list)

    @cached_property
    def examples(self) -> list[Any]:
        return [item.example for item in self.items]

    @cached_property
    def by_input(self) -> dict[str, list[CheckedExample]]:
        groups: dict[str, list[CheckedExample]] = {}
        for item in self.items:
            groups.setdefault(self.kind.input_of(item.example), []).append(item)
        return groups

    def place(self, record: Record, found: str) -> Place:
        """Within one large JSON value, an item's id is easier to find than its number, so it is given too."""
        name = record.fields.get("id")
        is_useful = record.place.startswith("item") and isinstance(name, str | int)
        return Place(str(self.file.path), f"{record.place}, id {quote(name)}" if is_useful else record.place, found)

    def refusal(self, record: Record, error: UserError) -> Place:
        return self.place(record, str(error).removeprefix(str(record.error(""))))
