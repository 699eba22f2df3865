"""Text with no structure beyond lines: plain documents, and fastText's labelled lines."""

import re
from collections.abc import Sequence
from itertools import chain, islice, pairwise
from statistics import fmean

from chinese_electra.readers import records
from chinese_electra.readers.columns import fold, header_names
from chinese_electra.readers.encodings import find_bad_character
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.opening import text_blocks
from chinese_electra.readers.records import SAMPLE_SIZE, Parsed, Skipped, cut_lines, lines_of

# --- Plain text: a document a line, blank lines between documents, or one article in the whole file.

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
    """The file is one document, so a bad byte loses only its paragraph."""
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
        if paragraphs and (blank_line_ends if blank else length + len(text) > records.MAX_DOCUMENT_CHARACTERS):
            yield first_line, "\n".join(paragraphs)
            paragraphs, length = [], 0
        if not blank:
            if not paragraphs:
                first_line = line
            paragraphs.append(text)
            length += len(text) + 1
    if paragraphs:
        yield first_line, "\n".join(paragraphs)


# --- fastText's lines: `__label__x` before or after a text, whose words are usually separated by spaces.

# fastText's own example scripts put a comma after the label, and Chinese tutorials often leave out its spaces.
_LABEL = re.compile(r"(?<![^\s\ufeff])__label__([^\s,]+)(?:\s*,(?=\s)|,|(?=\s|$))")
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_WIDE = f"[{_HAN}\u2014\u2018-\u201d\u2026\u3001-\u303f\uff01-\uff65]"
_SPACE_BESIDE_CHINESE = re.compile(rf"(?<={_WIDE})\s+|(?<!\s)\s+(?={_WIDE})")
_HAN_RUN = re.compile(f"[{_HAN}]+")
_LONGEST_MEAN_WORD = 3
"""Chinese words average under two characters, and the runs between punctuation marks about eight."""


def is_fasttext(lines: Sequence[str]) -> bool:
    return 2 * sum("__label__" in line and bool(_LABEL.search(line)) for line in lines) > len(lines)


def parse_fasttext(piece: Piece) -> Parsed:
    purpose, lines = piece.input.purpose, lines_of(text_blocks(piece), piece)
    sample, known = list(islice(lines, SAMPLE_SIZE)), header_names([*purpose.given, *purpose.likely])
    texts = [_LABEL.sub("", line).strip() for _, line in sample if isinstance(line, str)]
    words = [word for text in texts for word in _HAN_RUN.findall(text)]
    # The model will be given ordinary text, so the spaces that a segmenter put in are taken out again.
    segmented = bool(words) and fmean(map(len, words)) <= _LONGEST_MEAN_WORD
    for number, line in chain(sample, lines):
        if isinstance(line, Skipped):
            yield number, line
            continue
        labels = list(dict.fromkeys(_LABEL.findall(line)))
        text = _LABEL.sub("", line).strip().lstrip("\ufeff")
        if not labels and number == 1 and known.issuperset(map(fold, re.split(r"[\s,]+", text))):
            continue
        text = _SPACE_BESIDE_CHINESE.sub("", text) if segmented else text
        label = labels if len(labels) > 1 else "".join(labels)
        yield number, ({"text": text} if any(texts) else {}) | {"label": label}
