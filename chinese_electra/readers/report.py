"""Say what was detected, so that a wrong guess is seen before the night's run."""

from collections.abc import Iterable

from chinese_electra.common.printable import blank_unprintable
from chinese_electra.common.progress import format_bytes
from chinese_electra.readers.inputs import Input

_ENCODING_NAMES = {"cp950": "big5 (cp950)"}
_MAX_LINES = 30


def describe_inputs(inputs: Iterable[Input]) -> list[str]:
    """A line for each group of inputs that are read the same way."""
    groups: dict[str, list[Input]] = {}
    for input in inputs:
        encoding = _ENCODING_NAMES.get(input.encoding or "", input.encoding)
        facts = input.format, encoding, input.compression, input.field and f"text in {input.field}"
        groups.setdefault(", ".join(filter(None, facts)), []).append(input)
    lines = []
    for how, members in list(groups.items())[:_MAX_LINES]:
        others = f" and {len(members) - 1:,} more" if len(members) > 1 else ""
        line = f"{members[0].name}{others} ({format_bytes(sum(member.size for member in members))}): {how}"
        # Names of files and columns are the user's text, and must not steer the terminal.
        lines.append(blank_unprintable(line))
    if len(groups) > _MAX_LINES:
        lines.append(f"... and {len(groups) - _MAX_LINES:,} more kinds of file")
    return lines
