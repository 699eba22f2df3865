"""Plain text: a document a line, blank lines between documents, or one article in the whole file."""

from itertools import pairwise

from chinese_electra.readers.encodings import find_bad_character
from chinese_electra.readers.formats import framing
from chinese_electra.readers.formats.framing import Parsed, Skipped, cut_lines, lines_of
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.opening import text_blocks

_LONGEST_ARTICLE_CHARACTERS = 20_000


def plain_format(sample: str) -> str:
    lines = sample.strip("\n").split("\n")
    filled = [bool(line.strip()) for line in lines]
    indented = sum(line.startswith("\u3000") for line, has_text in zip(lines, filled, strict=True) if has_text)
    # Chinese typesetting indents each paragraph by two ideographic spaces.
    if len(sample) <= _LONGEST_ARTICLE_CHARACTERS and indented > sum(filled) * 2 / 3:
        return "article"
    gaps = sum(after and not before for before, after in pairwise(filled))
    # A few stray blank lines must not weld a document-a-line file into a few huge documents.
    return "blank-lines" if gaps and sum(filled) / gaps <= (1000 if gaps >= 4 else 12) else "lines"


def parse_lines(piece: Piece) -> Parsed:
    return lines_of(text_blocks(piece), piece)


def parse_blank_lines(piece: Piece) -> Parsed:
    return _join(cut_lines(text_blocks(piece), piece.first_line), blank_line_ends=True)


def parse_article(piece: Piece) -> Parsed:
    """A bad byte costs its paragraph here, since the document is all that the file has."""
    lines = (
        (line, Skipped("bad_encoding", text) if isinstance(text, str) and find_bad_character(text) >= 0 else text)
        for line, text in cut_lines(text_blocks(piece), piece.first_line)
    )
    return _join(lines, blank_line_ends=False)


def _join(lines: Parsed, *, blank_line_ends: bool) -> Parsed:
    """A run of lines that outgrows the limit goes on as a new document."""
    paragraphs: list[str] = []
    first_line = length = 0
    for line, text in lines:
        if isinstance(text, Skipped):
            yield line, text
            continue
        blank = not text or text.isspace()
        if paragraphs and (blank_line_ends if blank else length + len(text) > framing.MAX_DOCUMENT_CHARACTERS):
            yield first_line, "\n".join(paragraphs)
            paragraphs, length = [], 0
        if not blank:
            if not paragraphs:
                first_line = line
            paragraphs.append(text)
            length += len(text) + 1
    if paragraphs:
        yield first_line, "\n".join(paragraphs)
