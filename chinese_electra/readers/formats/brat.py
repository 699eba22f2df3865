"""brat's standoff form: a text in `NAME.txt`, and its entities in `NAME.ann`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.encodings import count_lines
from chinese_electra.readers.files import iter_lines
from chinese_electra.readers.formats.framing import Parsed
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.offsets import find_mention
from chinese_electra.readers.opening import text_blocks
from chinese_electra.readers.records import quote

_ENTITY = re.compile(r"T\S*\s+(\S+)\s(\d{1,12}\s\d{1,12}(?:;\d{1,12}\s\d{1,12})*)(?:\s(.*))?")
_LINE = re.compile(r"[^\r\n]+")


def annotations_of(text: Path) -> Path | None:
    found = text.with_suffix(".ann") if text.suffix == ".txt" else None
    return found if found and found.is_file() else None


def text_of(path: Path) -> Path:
    """The text that an `.ann` file annotates. Any other path stands for itself."""
    if path.suffix != ".ann" or not path.is_file():
        return path
    if not path.with_suffix(".txt").is_file():
        raise UserError(f"{path} holds brat's annotations, and their text is missing. Put {path.stem}.txt beside it.")
    return path.with_suffix(".txt")


def parse_brat(piece: Piece) -> Parsed:
    text = "".join(text_blocks(piece, keep_line_ends=True))
    annotations = annotations_of(Path(piece.input.name)) if piece.input.purpose.labels else None
    yield 1, {"text": text, "entities": list(_entities(annotations, text)) if annotations else []}


def by_line(document: dict[str, Any]) -> Parsed:
    """A record for each line, so that one document gives many examples. Lines that an entity joins stay together."""
    text, ahead = document["text"], sorted(document["entities"], reverse=True)
    line, counted, start, reach, entities = 1, 0, None, 0, []
    for match in _LINE.finditer(text):
        start = match.start() if start is None else start
        while ahead and ahead[-1][0] < match.end():
            first, end, kind = ahead.pop()
            entities.append([first - start, end - start, kind])
            reach = max(reach, end)
        if reach <= match.end():
            line, counted = line + count_lines(text[counted:start]), start
            if match[0].strip():
                yield line, {"text": text[start : match.end()], "entities": entities}
            start, entities = None, []


def _entities(path: Path, text: str) -> Iterator[list[Any]]:
    """Relations, events and notes are not used."""
    for number, line in iter_lines(path):
        if not line.startswith("T"):
            continue
        if not (match := _ENTITY.fullmatch(line)):
            raise UserError(
                f"{path}, line {number}: expected 'T1<tab>PER 0 2<tab>张三'; found {quote(line)}. Correct it."
            )
        kind, offsets, mention = match[1], [int(offset) for offset in re.findall(r"\d+", match[2])], match[3]
        # brat writes an entity that crosses a line end as fragments.
        span = find_mention(text, offsets[0], offsets[-1], mention) if mention else (offsets[0], offsets[-1])
        if span is None and len(offsets) > 2:
            raise UserError(
                f"{path}, line {number}: the entity {quote(mention)} is in separate parts, and a tagger can learn only "
                "unbroken ones. Join the parts, or make an entity of each."
            )
        if span is None or span[1] > len(text):
            raise UserError(
                f"{path}, line {number}: the entity {quote(mention)} is not at {offsets[0]} to {offsets[-1]}, where "
                f"the text has {quote(text[offsets[0] : offsets[-1]])}. Correct its offsets."
            )
        marked = text[span[0] : span[1]]
        if marked.strip():
            yield [span[1] - len(marked.lstrip()), span[0] + len(marked.rstrip()), kind]
