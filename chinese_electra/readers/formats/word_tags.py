"""`word/tag` text, a sentence or paragraph on each line, as in the People's Daily corpus: `张三/nr 在/p 北京/ns`."""

import re
from collections.abc import Sequence

from chinese_electra.readers.formats.conll import join_tokens
from chinese_electra.readers.formats.framing import Parsed, Skipped, lines_of
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.opening import text_blocks
from chinese_electra.readers.records import quote
from chinese_electra.readers.tags import TAG, Span, tags_to_spans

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
            yield line, join_tokens([word[2] for word in words], _entities(words))
        elif piece.input.purpose.labels:
            untagged = next(word for word in written if not _WORD.fullmatch(word))
            bare = "".join(match[2] if (match := _WORD.fullmatch(word)) else word for word in written)
            yield line, Skipped("bad_record", bare, f"expected word/tag; found {quote(untagged)}. Add its tag.")
        else:
            yield line, join_tokens([match[2] if (match := _WORD.fullmatch(word)) else word for word in written], ())


def _entities(words: Sequence[re.Match[str]]) -> list[Span]:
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
