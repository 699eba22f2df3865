"""Text with entity tags: CoNLL columns, `word/tag` lines, and brat's standoff files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import median
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.encodings import count_lines
from chinese_electra.readers.inputs import Piece, ReadPurpose
from chinese_electra.readers.opening import iter_lines, text_blocks
from chinese_electra.readers.records import SAMPLE_SIZE, Parsed, Skipped, cut_lines, lines_of, quote
from chinese_electra.readers.spans import TAG, Span, find_mention, split_tag, tags_to_spans, well_formed_spans

# --- A token and its tags on each line, and an empty line between sentences. Only entity tags are used.

_LONGEST_TOKEN = 3
_COMMENT = re.compile(r"-DOCSTART-.*|# ?\w+( \w+)? = .*")
_ENTITY_TAG = re.compile(r"O|[BIMESLU][-_]\S+")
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
    """CoNLL-U, or POS or segmentation tags. Only blank lines between sentences tell those from a table of words."""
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
    """The index of the entity tags' column. It is negative, since the token may be a space and so have no cell."""
    rows = [text.split() for text in sample if text.strip() and not _COMMENT.fullmatch(text)]
    votes = Counter(place - len(row) for row in rows for place, cell in enumerate(row) if _ENTITY_TAG.fullmatch(cell))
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


def parse_lines(lines: Iterator[tuple[int, str]], purpose: ReadPurpose, unit: str) -> Parsed:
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
            spans, well_formed = tags_to_spans(tags), well_formed_spans(tags, marks_ends=marks_ends)
            fields = Sentence(join_tokens(tokens, well_formed if purpose.strict_tags else spans))
            fields.broken_tags = tuple(
                (f"{unit} {sentence[start][0]}", " ".join(tags[start:stop]))
                for start, stop, _ in sorted(set(spans).difference(well_formed))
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


# --- `word/tag` text, a sentence or paragraph on each line, as in the People's Daily corpus: `张三/nr 在/p 北京/ns`.

# Brackets join words into one name: `[中国/ns 银行/n]nt`.
_WORD = re.compile(r"(\[(?!/))?(.+?)/([A-Za-z]{1,6}\d?|[BIMESLU][-_][^\s/\]]+)(?:\]/?([A-Za-z]+))?")
_PARAGRAPH_NUMBER = re.compile(r"\d{8}-\d\d-\d{3}-\d{3}/m")
_ENTITY_TYPES = {
    **dict.fromkeys(("nr", "nrf", "nrg", "nrt", "nrfg", "nh", "per"), "PER"),
    **dict.fromkeys(("ns", "nsf", "loc"), "LOC"),
    **dict.fromkeys(("nt", "ni", "org"), "ORG"),
}
_DOUBLE_SURNAMES = ("欧阳", "司马", "诸葛", "上官", "司徒", "夏侯", "皇甫", "慕容")


def is_word_tags(lines: Sequence[str]) -> bool:
    words = [word for line in lines[:50] for word in line.split(maxsplit=50)[:50]]
    tagged = [match[2] for word in words if len(word) < 100 and (match := _WORD.fullmatch(word))]
    # Addresses and paths end in a slash and letters too, but come one to a line, or hold no Chinese.
    is_chinese = 2 * sum(not word.isascii() for word in tagged) > len(tagged)
    return len(tagged) > 0.9 * len(words) and len(words) > 1.5 * len(lines[:50]) and is_chinese


def parse_word_tags(piece: Piece) -> Parsed:
    for line, text in lines_of(text_blocks(piece), piece):
        if isinstance(text, Skipped):
            yield line, text
            continue
        written = [word for word in text.split() if not _PARAGRAPH_NUMBER.fullmatch(word)]
        words = [match for word in written if (match := _WORD.fullmatch(word))]
        if len(words) == len(written):
            yield line, join_tokens([word[2] for word in words], _tagged_entities(words))
        elif piece.input.purpose.labels:
            untagged = next(word for word in written if not _WORD.fullmatch(word))
            bare = "".join(match[2] if (match := _WORD.fullmatch(word)) else word for word in written)
            yield line, Skipped("bad_record", bare, f"expected word/tag; found {quote(untagged)}. Add its tag.")
        else:
            yield line, join_tokens([match[2] if (match := _WORD.fullmatch(word)) else word for word in written], ())


def _tagged_entities(words: Sequence[re.Match[str]]) -> list[Span]:
    tags = [word[3] for word in words]
    if any(tag[1:2] in ("-", "_") for tag in tags) and all(map(TAG.fullmatch, tags)):
        return tags_to_spans(tags)
    spans: list[Span] = []
    opened = None
    for at, word in enumerate(words):
        opened = at if word[1] else opened
        kind = _ENTITY_TYPES.get(word[3].lower())
        if word[4] and opened is not None and word[4].lower() in _ENTITY_TYPES:
            spans = [span for span in spans if span[0] < opened]
            spans.append((opened, at + 1, _ENTITY_TYPES[word[4].lower()]))
        elif kind == "PER" and spans[-1:] == [(at - 1, at, kind)] and _is_surname(words[at - 1][2]):
            spans[-1] = (at - 1, at + 1, kind)  # the corpus makes two words of a Chinese name
        elif kind:
            spans.append((at, at + 1, kind))
        opened = None if word[4] else opened
    return spans


def _is_surname(word: str) -> bool:
    return len(word) == 1 or word in _DOUBLE_SURNAMES


# --- brat's standoff form: a text in `NAME.txt`, and its entities in `NAME.ann`.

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
    yield 1, {"text": text, "entities": list(_brat_entities(annotations, text)) if annotations else []}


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


def _brat_entities(path: Path, text: str) -> Iterator[list[Any]]:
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
