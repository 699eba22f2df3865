"""A token and its tag on each line, and an empty line between sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median

from chinese_electra.common.errors import UserError
from chinese_electra.readers.records import Line, Record, quote
from chinese_electra.readers.tags import TAG, split_tag, tags_to_spans, well_formed_spans

_LONGEST_TOKEN = 3
_COMMENT = re.compile(r"-DOCSTART-.*|# ?\w+( \w+)? = .*")
_TELLING_TAG = re.compile(r"O|[BIMESLU][-_]\S+")
_TAG_SEQUENCE = re.compile(r"(?:(?:O|[BIMESLU][-_]\S+)(?: +|$))+")
_TAG_AFTER_COMMA = re.compile(rf'(?:"(,|"")"|([^,;]*|[,;]))[,;]({TAG.pattern})')
_HEADER = re.compile(r"(?i)\W*(word|char|character|token|text|字|词|詞|字符)s?\W+(tag|label|ner|标签|標籤|标注)s?\W*")
_CHARACTER_AND_POSITION = re.compile(r"(\D|\d|\ufffd+)\d{1,2}")


def with_tabs(line: Line) -> Line:
    """Undo what saving two columns as CSV adds: commas, quotes and a header."""
    number, text = line
    if not text.strip(",;") or _HEADER.fullmatch(text):
        return number, ""
    if match := _TAG_AFTER_COMMA.fullmatch(text):
        return number, f"{match[1][0] if match[1] else match[2]}\t{match[3]}"
    return line


def find_tag_column(sample: Sequence[Line], before: int = 0) -> int | None:
    """The tag's place, counted from the end so that a token may be a space. None if this is not CoNLL."""
    rows = [text.split() for _, text in sample if text.strip() and not _COMMENT.fullmatch(text)]
    if 2 * sum(_is_tagged_sentence(text) for _, text in sample) > len(rows):
        return None
    votes = Counter(place - len(row) for row in rows for place, cell in enumerate(row) if _TELLING_TAG.fullmatch(cell))
    place = max((place for place in votes if place < before and votes[place] > 0.7 * len(rows)), default=None)
    # Classes such as L_0 and S-1 look like tags. But none is O, and what they label is longer than a token.
    if place and not any("O" in row for row in rows) and median(len(row[0]) for row in rows) > _LONGEST_TOKEN:
        return None
    return place


def read_conll(
    path: Path, lines: Iterable[Line], sample: Sequence[Line], tag_column: int, *, strict: bool, unit: str = "line"
) -> Iterator[Record]:
    rows = [cells for _, text in sample if len(cells := text.split()) > -tag_column and not _COMMENT.fullmatch(text)]
    numbered = bool(rows) and all(row[0].isdecimal() and len(row) > 1 - tag_column for row in rows)
    # Weibo NER follows each character with its position in the word.
    positioned = bool(rows) and all(_CHARACTER_AND_POSITION.fullmatch(row[0]) for row in rows) and not numbered
    marks_ends = any(split_tag(row[tag_column])[0] in "ES" for row in rows)

    for sentence in _sentences(lines):
        tokens, tags = [], []
        for number, text in sentence:
            cells = text.split()
            if len(cells) == -tag_column and text[0].isspace():
                cells.insert(0, " ")
            if len(cells) <= numbered - tag_column or not TAG.fullmatch(cells[tag_column]):
                raise UserError(
                    f"{path}, {unit} {number}: expected a token and a tag such as O or B-PER; found {quote(text)}. "
                    "Correct the line, or delete it."
                )
            match = _CHARACTER_AND_POSITION.fullmatch(cells[0]) if positioned else None
            tokens.append(match[1] if match else cells[numbered])
            tags.append(cells[tag_column])
        spans, sound = tags_to_spans(tags), well_formed_spans(tags, marks_ends=marks_ends)
        broken = tuple(
            (f"{unit} {sentence[start][0]}", " ".join(tags[start:stop]))
            for start, stop, _ in sorted(set(spans).difference(sound))
        )
        fields = join_tokens(tokens, sound if strict else spans)
        yield Record(path, f"{unit} {sentence[0][0]}", fields, broken_tags=broken)


def join_tokens(tokens: Sequence[str], spans: Iterable[tuple[int, int, str]]) -> dict:
    """Make the fields of span JSON. Only words of Latin letters or digits get a space between them."""
    are_words = any(len(token) > 1 for token in tokens)
    text, starts = "", []
    for token in tokens:
        if are_words and re.fullmatch(r"[A-Za-z0-9]{2}", text[-1:] + token[:1]):
            text += " "
        starts.append(len(text))
        text += token
    entities = [[starts[first], starts[stop - 1] + len(tokens[stop - 1]), kind] for first, stop, kind in spans]
    return {"text": text, "entities": entities}


def split_tags(value: object) -> list[str] | None:
    """The tags of a whole sentence, from a list or a string. None if it holds anything else."""
    if isinstance(value, list) and all(isinstance(tag, str) for tag in value):
        value = " ".join(value)
    return value.split() if isinstance(value, str) and _TAG_SEQUENCE.fullmatch(value) else None


def _is_tagged_sentence(line: str) -> bool:
    """A row of a table with a sentence and all its tags. It ends in a tag, as a CoNLL line does."""
    *texts, last = line.split("\t") if "\t" in line else line.split(",")
    count = len(split_tags(last) or ())
    return count > 1 and any(len(text) >= count for text in texts)


def _sentences(lines: Iterable[Line]) -> Iterator[list[Line]]:
    sentence: list[Line] = []
    for number, text in lines:
        if not text.strip():
            if sentence:
                yield sentence
            sentence = []
        elif not _COMMENT.fullmatch(text):
            sentence.append((number, text))
    if sentence:
        yield sentence
