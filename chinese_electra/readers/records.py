"""One row, sentence or question of a file, and where it came from."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError

SAMPLE_SIZE = 1000
"""The lines, or records, that formats and columns are told from."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST_QUOTE = 60
_KEY_NAMES = ("id", "ID", "Id", "编号", "序号", "編號", "序號")


def quote(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    shown = repr(value)
    return shown if len(shown) <= _LONGEST_QUOTE else shown[:_LONGEST_QUOTE] + "…"


@dataclass(frozen=True)
class Record:
    path: Path
    place: str
    fields: dict[str, Any]
    annotated: bool = True
    """False for a task that an annotation tool exported although nobody had done it."""
    broken_tags: tuple[tuple[str, str], ...] = ()
    """The place and the tag of each entity whose tags break the file's scheme."""

    @property
    def key_name(self) -> str | None:
        """The column by which results can be joined to the rows."""
        return next((name for name in _KEY_NAMES if name in self.fields), None)

    @property
    def id(self) -> str | None:
        value = self.fields[name] if (name := self.key_name) else None
        return None if value is None or isinstance(value, list | dict) else self.as_text(value, "id").strip() or None

    @property
    def is_blank(self) -> bool:
        return not any(
            value.strip() if isinstance(value, str) else value not in (None, []) for value in self.fields.values()
        )

    def error(self, message: str) -> UserError:
        return UserError(f"{self.path}, {self.place}: {message}")

    def text(self, name: str) -> str:
        if name not in self.fields:
            raise self.error(f"{quote(name)} is missing from {quote(self.fields)}. Complete the row, or delete it.")
        return self.as_text(self.fields[name], name)

    def as_text(self, value: Any, name: str) -> str:
        if value is None or value == [] or (isinstance(value, float) and math.isnan(value)):
            return ""
        if isinstance(value, list) and len(value) > 1 and all(isinstance(item, str) for item in value):
            raise self.error(
                f"{quote(name)} should be one value; found {quote(value)}. "
                "Keep one, since a text cannot have several labels, or choose another column."
            )
        if isinstance(value, list | dict):
            raise self.error(f"{quote(name)} should be one value; found {quote(value)}. Correct it, or check --kind.")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if half := _SURROGATE.search(text):
            raise self.error(f"{quote(name)} holds half a character, {quote(half[0])}. Delete it.")
        return text

    def as_offset(self, value: Any) -> int:
        if not re.fullmatch(r"-?\d{1,12}(\.0+)?", str(value).strip()):
            raise self.error(f"an offset should be a whole number; found {quote(value)}. Correct it.")
        return int(float(value))
