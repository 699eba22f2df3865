"""A token and its tags on each line, and an empty line between sentences. Only entity tags are used."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from statistics import median
from typing import Any

from chinese_electra.readers.formats.framing import Parsed, Skipped, cut_lines
from chinese_electra.readers.inputs import Piece, Purpose
from chinese_electra.readers.opening import text_blocks
from chinese_electra.readers.records import SAMPLE_SIZE, quote
from chinese_electra.readers.tags import TAG, split_tag, tags_to_spans, well_formed_spans

_LONGEST_TOKEN = 3
_COMMENT = re.compile(r"-DOCSTART-.*|# ?\w+( \w+)? = .*")
_TELLING_TAG = re.compile(r"O|[BIMESLU][-_]\S+")
_TAG_SEQUENCE = re.compile(r"(?:(?:O|[BIMESLU][-_]\S+)(?: +|$))+")
_TAG_AFTER_COMMA = re.compile(rf'(?:"(,|"")"|([^,;]*|[,;]))[,;]({TAG.pattern})')
_HEADER = re.compile(r"(?i)\W*(word|char|character|token|text|字|词|詞|字符)s?\W+(tag|label|ner|标签|標籤|标注)s?\W*")
_CHARACTER_AND_POSITION = re.compile(r"(\D|\d|\ufffd+)\d{1,2}")
_CONLLU_ROW = re.compile(r"[\d.-]+\t[^\t]{1,30}\t(?=(?:.*\t)?_(?:\t|$))[^\t]*\t[^\t]*\t.*")
_OTHER_TAG = re.compile(r"[A-Za-z][\w$.+-]{0,19}", re.ASCII)
_NOT_A_WORD = re.compile(r"\d+[.-]\d+")
"""CoNLL-U's ranges and empty nodes."""


class Sentence(dict[str, Any]):
    """The fields of span JSON."""

    broken_tags: tuple[tuple[str, str], ...] = ()
    """The place and the tags of each entity that breaks the file's scheme."""


def is_conll(lines: Sequence[str]) -> bool:
    if 2 * sum(len(line) > 200 for line in lines) > len(lines):
        return False
    lines = list(map(_with_tabs, lines))
    return _find_tag_column(lines) is not None or _has_other_tags(lines)


def _with_tabs(text: str) -> str:
    """Undo what saving two columns as CSV adds: commas, quotes and a header."""
    if not text.strip(",;") or _HEADER.fullmatch(text):
        return ""
    if match := _TAG_AFTER_COMMA.fullmatch(text):
        return f"{match[1][0] if match[1] else match[2]}\t{match[3]}"
    return text


def _has_other_tags(lines: Sequence[str]) -> bool:
    """CoNLL-U; or parts of speech or places in a word, which only the sentences tell from a table of short texts."""
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    if sum(bool(_CONLLU_ROW.fullmatch(line)) for line in filled) > 0.9 * len(filled):
        return True
    rows = [row for line in filled if len(row := line.split()) > 1 and _OTHER_TAG.fullmatch(row[-1])]
    gaps = sum(not before.strip() and bool(after.strip()) for before, after in pairwise(lines))
    if len(rows) <= 0.9 * len(filled) or gaps < 2 or not 3 * gaps <= len(rows) <= 200 * gaps:
        return False
    longest = [max((len(cell) for cell in row if not cell.isascii()), default=0) for row in rows]
    return 0 < median(longest) < _LONGEST_TOKEN


def _find_tag_column(sample: Sequence[str], before: int = 0) -> int | None:
    """The entity tag's place, counted from the end so that a token may be a space."""
    rows = [text.split() for text in sample if text.strip() and not _COMMENT.fullmatch(text)]
    votes = Counter(place - len(row) for row in rows for place, cell in enumerate(row) if _TELLING_TAG.fullmatch(cell))
    place = max((place for place in votes if place < before and votes[place] > 0.7 * len(rows)), default=None)
    if place and 2 * sum(map(_is_tagged_sentence, sample)) > len(rows):
        return None
    # Classes such as L_0 and S-1 look like tags. But none is O, and what they label is longer than a token.
    if place and not any("O" in row for row in rows) and median(len(row[0]) for row in rows) > _LONGEST_TOKEN:
        return None
    return place


def parse_conll(piece: Piece) -> Parsed:
    lines = cut_lines(text_blocks(piece), piece.first_line)
    kept = ((number, text.sample if isinstance(text, Skipped) else text) for number, text in lines)
    return parse_lines(kept, piece.input.purpose, "line")


def parse_lines(lines: Iterator[tuple[int, str]], purpose: Purpose, unit: str) -> Parsed:
    head = list(islice(lines, SAMPLE_SIZE))
    lines, sample = chain(head, lines), [_with_tabs(text) for _, text in head]
    if sample != [text for _, text in head]:
        lines = ((number, _with_tabs(text)) for number, text in lines)
    found = _find_tag_column(sample)
    if found and purpose.holds_predictions_too:
        found = _find_tag_column(sample, before=found) or found
    has_entities, tag_column = found is not None or not _has_other_tags(sample), found or -1
    rows = [cells for text in sample if len(cells := text.split()) > -tag_column and not _COMMENT.fullmatch(text)]
    rows = [row for row in rows if has_entities or not (row[0] == "#" or _NOT_A_WORD.fullmatch(row[0]))]
    numbered = bool(rows) and all(row[0].isdecimal() and len(row) > 1 - tag_column for row in rows)
    # Weibo NER follows each character with its position in the word.
    positioned = bool(rows) and all(_CHARACTER_AND_POSITION.fullmatch(row[0]) for row in rows) and not numbered
    marks_ends = any(split_tag(row[tag_column])[0] in "ES" for row in rows)

    for sentence in _sentences(lines):
        tokens, tags, bad = [], [], None
        for number, text in sentence:
            cells = text.split()
            if len(cells) == -tag_column and text[0].isspace():
                cells.insert(0, " ")
            if not has_entities and numbered and not cells[0].isdecimal():
                continue
            if len(cells) <= numbered - tag_column or not TAG.fullmatch(cells[tag_column]):
                bad = bad or (number, text)
            match = _CHARACTER_AND_POSITION.fullmatch(cells[0]) if positioned else None
            tokens.append(match[1] if match else cells[numbered and len(cells) > 1])
            tags.append(cells[max(tag_column, -len(cells))])
        if not has_entities or (bad and not purpose.exact):
            yield sentence[0][0], {"text": join_tokens(tokens, ())["text"]}
        elif bad:
            problem = f"expected a token and a tag such as O or B-PER; found {quote(bad[1])}. Correct it, or delete it."
            yield bad[0], Skipped("bad_record", join_tokens(tokens, ())["text"], problem)
        else:
            spans, sound = tags_to_spans(tags), well_formed_spans(tags, marks_ends=marks_ends)
            fields = Sentence(join_tokens(tokens, sound if purpose.strict_tags else spans))
            fields.broken_tags = tuple(
                (f"{unit} {sentence[start][0]}", " ".join(tags[start:stop]))
                for start, stop, _ in sorted(set(spans).difference(sound))
            )
            yield sentence[0][0], fields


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
    return value.split() if isinstance(value, str) and _TAG_SEQUENCE.fullmatch(value.strip()) else None


def _is_tagged_sentence(line: str) -> bool:
    """A row of a table with a sentence and all its tags. It ends in a tag, as a CoNLL line does."""
    *texts, last = line.split("\t") if "\t" in line else line.split(",")
    count = len(split_tags(last) or ())
    return count > 1 and any(len(text) >= count for text in texts)


def _sentences(lines: Iterable[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    sentence: list[tuple[int, str]] = []
    for number, text in lines:
        if not text.strip():
            if sentence:
                yield sentence
            sentence = []
        elif not _COMMENT.fullmatch(text):
            sentence.append((number, text))
    if sentence:
        yield sentence
