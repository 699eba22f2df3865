"""Cut a text of any length into passages that are judged apart, each with its place in the whole."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_LONGEST = 20_000
_LINE = re.compile(r"([^\r\n]*)(\r\n|[\r\n]|\Z)")
# Up to the last end of a sentence that fits, or else all that fits.
_PIECE = re.compile(rf"(?s).{{1,{_LONGEST}}}\Z|.{{0,{_LONGEST - 1}}}[。！？]|.{{{_LONGEST}}}")


class Passage(NamedTuple):
    text: str
    start: int
    line: int
    column: int
    """The characters of its line that come before it."""


def lines_of(text: str) -> Iterator[tuple[str, int]]:
    """Each line, with the length of its line end."""
    return ((found[1], len(found[2])) for found in _LINE.finditer(text))


def passages(lines: Iterable[tuple[str, int]]) -> Iterator[Passage]:
    start = 0
    for number, (line, line_end) in enumerate(lines, 1):
        for piece in _PIECE.finditer(line):
            yield Passage(piece[0], start + piece.start(), number, piece.start())
        start += len(line) + line_end
