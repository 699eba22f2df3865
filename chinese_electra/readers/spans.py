"""Entity spans: from tag sequences, and from offsets as files give them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from chinese_electra.common.errors import UserError
from chinese_electra.readers.records import Record, quote

if TYPE_CHECKING:
    import numpy as np

# --- Between tag sequences (BIO, BIOES, BMES, BILOU) and spans.

Span = tuple[int, int, str]
"""Start, end (exclusive) and type."""

TAG = re.compile(r"[Oo0]|([BIMESLUbimeslu])(?:[-_](\S+))?")
UNTYPED = "ENTITY"
_ROLES = {"M": "I", "L": "E", "U": "S"}


@lru_cache(maxsize=1024)
def split_tag(tag: str) -> tuple[str, str]:
    """The role, one of `BIESO`, and the entity type."""
    if tag in ("O", "o", "0"):
        return "O", ""
    role = tag[0].upper()
    return _ROLES.get(role, role), tag[2:] or UNTYPED


def tags_to_spans(tags: Sequence[str]) -> list[Span]:
    """Read tags as conlleval does: an inside tag that continues nothing opens an entity."""
    spans: list[Span] = []
    open_type = None
    for index, (role, kind) in enumerate(map(split_tag, tags)):
        if role in "IE" and kind == open_type:
            spans[-1] = (spans[-1][0], index + 1, kind)
        elif role != "O":
            spans.append((index, index + 1, kind))
        open_type = kind if role in "BI" else None
    return spans


def likeliest_well_formed(scores: "np.ndarray") -> list[int]:
    """Viterbi over the tags O, B-x, I-x, B-y, I-y…, where an I- may only follow the B- or I- of its type."""
    if not len(scores):
        return []
    tags = len(scores[0])
    insides = range(2, tags, 2)
    totals = [0.0, *[-math.inf] * (tags - 1)]
    # For each token: the best tag before it, and for each I- whether it follows its B-. A text may have millions.
    bests, follows_beginning = [], bytearray()
    for row in scores:
        token, best = row.tolist(), max(totals)
        bests.append(totals.index(best))
        following = [best + score for score in token]
        for inside in insides:
            follows_beginning.append(is_second := totals[inside - 1] >= totals[inside])
            following[inside] = totals[inside - is_second] + token[inside]
        totals = following
    path = [totals.index(max(totals))]
    for at in range(len(scores) - 1, 0, -1):
        tag = path[-1]
        path.append(tag - follows_beginning[at * len(insides) + tag // 2 - 1] if tag in insides else bests[at])
    return path[::-1]


def well_formed_spans(tags: Sequence[str], *, marks_ends: bool) -> list[Span]:
    """Only the entities that keep to the scheme: IOBES if it `marks_ends`, else IOB2."""

    def is_well_formed(start: int, end: int) -> bool:
        first, last = split_tag(tags[start])[0], split_tag(tags[end - 1])[0]
        return first + last in ("SS", "BE") if marks_ends else first == "B"

    return [span for span in tags_to_spans(tags) if is_well_formed(*span[:2])]


# --- Spans given as offsets, and the units in which those count.
#
# Python counts an emoji as one and CRLF as two. Browsers count an emoji as two, and doccano also counts CRLF as one.

COUNTS = {"characters": (1, 2), "utf16": (2, 2), "doccano": (2, 1), "crlf-as-one": (1, 1)}
"""What a character beyond U+FFFF, and what CRLF, adds to an offset."""
_COUNTED_DIFFERENTLY = re.compile("[\U00010000-\U0010ffff]|\r\n")
_DOCCANO_FIELDS = {"Comments", "annotation_approver", "relations"}
# What annotation tools call the parts of a span.
_SPAN_KEYS = (
    ("start", "start_offset", "start_idx", "begin"),
    ("end", "end_offset", "end_idx"),
    ("type", "label", "labels", "entity_group", "entity_type", "tag"),
    ("text", "entity", "mention"),
)


class WrittenSpan(NamedTuple):
    start: int
    end: int
    type: str
    mention: str | None


def written_spans(record: Record, value: Any) -> list[WrittenSpan]:
    return [
        WrittenSpan(
            record.as_offset(start),
            record.as_offset(end),
            _type_name(record, kind),
            None if mention is None else record.as_text(mention, "text"),
        )
        for start, end, kind, mention in _span_parts(record, value)
    ]


def _type_name(record: Record, value: Any) -> str:
    name = record.as_text(value[0] if isinstance(value, list) and len(value) == 1 else value, "type")
    return unicodedata.normalize("NFC", name.strip())


def _span_parts(record: Record, value: Any) -> Iterator[Sequence[Any]]:
    is_empty = not value or (isinstance(value, str) and value.isspace())
    try:
        if isinstance(value, dict):  # CLUENER: type → mention → offsets
            for kind, mentions in value.items():
                yield from ((start, end, kind, mention) for mention in mentions for start, end in mentions[mention])
            return
        for item in () if is_empty else value:
            if isinstance(item, dict):
                yield [next((item[key] for key in keys if key in item), None) for keys in _SPAN_KEYS]
            else:
                start, end, kind = item
                yield start, end, kind, None
    except (TypeError, ValueError):
        raise record.error(f'expected entities such as [[0, 2, "PER"]]; found {quote(value)}. Correct them.') from None


def counts_differ(text: str, end: int) -> bool:
    return bool(_COUNTED_DIFFERENTLY.search(text, 0, max(end + 1, 0)))


def in_characters(text: str, start: int, end: int, count: str) -> tuple[int, int] | None:
    """None if the span lies outside the text, or cuts a character in two."""
    first, stop = _position(text, start, count), _position(text, end, count)
    return None if first is None or stop is None or not 0 <= first < stop <= len(text) else (first, stop)


def _position(text: str, offset: int, count: str) -> int | None:
    wide, crlf = COUNTS[count]
    for match in _COUNTED_DIFFERENTLY.finditer(text) if count != "characters" else ():
        if match.start() >= offset:
            break
        if match[0] == "\r\n":
            offset += 2 - crlf
        elif wide == 2 and offset == match.start() + 1:
            return None
        else:
            offset -= wide - 1
    return offset


def find_mention(text: str, start: int, end: int, mention: str, count: str = "characters") -> tuple[int, int] | None:
    """The mention shows how its offsets were counted, and whether the end is inclusive, as CLUENER's is."""
    for each in dict.fromkeys([count, *COUNTS] if counts_differ(text, end) else [count]):
        for stop in (end, end + 1):
            if (span := in_characters(text, start, stop, each)) and _is_mention(text[span[0] : span[1]], mention):
                return span
    return None


def _is_mention(marked: str, mention: str) -> bool:
    """Label Studio writes a line break as a backslash and n, and several spaces as one. brat writes it as a space."""
    if marked == mention:
        return True
    return marked.split() == mention.split() or marked.split() == re.sub(r"\\[nrt]", " ", mention).split()


def choose_count(records: Iterable[Record], text_name: str, spans_name: str) -> str:
    """Infer the unit of a file's offsets. An ambiguous file is refused, since shifted spans would train silently."""
    mentions_seen: set[str] = set()
    unclear: list[tuple[Record, str, WrittenSpan]] = []
    for record in records:
        with suppress(UserError):  # the kind reports a bad record, in its turn
            text = record.text(text_name)
            for span in written_spans(record, record.fields.get(spans_name)):
                if counts_differ(text, span.end):
                    unclear.append((record, text, span))
                else:
                    mentions_seen.add(text[span.start : span.end])
    if not unclear:
        return "characters"
    readings = {
        count: [in_characters(text, span.start, span.end, count) for _, text, span in unclear] for count in COUNTS
    }
    marked = {
        count: [text[found[0] : found[1]] if found else "" for found, (_, text, _) in zip(spans, unclear, strict=True)]
        for count, spans in readings.items()
    }
    declared = _declared_count(unclear[0][0], spans_name)
    possible = [count for count in COUNTS if None not in readings[count]] or list(COUNTS)
    if declared:
        possible = list(dict.fromkeys([declared, *possible]))
    # Under the right count, entities are their own mentions, or those of texts where every count agrees.
    is_known = {
        count: [
            bool(found)
            and (_is_mention(found, span.mention) if span.mention else len(found) > 1 and found in mentions_seen)
            for found, (_, _, span) in zip(marked[count], unclear, strict=True)
        ]
        for count in possible
    }

    def beats(count: str, other: str) -> bool:
        pairs = Counter(zip(is_known[count], is_known[other], strict=True))
        return pairs[True, False] >= 2 * pairs[False, True] + 2

    best, *others = [count for count in possible if not any(beats(other, count) for other in possible)]
    alternatives = [count for count in others if readings[count] != readings[best]]
    if best == declared or not alternatives or all(span.mention for _, _, span in unclear):
        return best
    other = alternatives[0]
    at = next(at for at in range(len(unclear)) if readings[best][at] != readings[other][at])
    record, _, span = unclear[at]
    raise record.error(
        f"the entity at {span.start} to {span.end} is {quote(marked[best][at])} with --offsets {best}, and "
        f"{quote(marked[other][at])} with --offsets {other}: programs count an emoji or CRLF differently, and "
        "the file does not show which one wrote it. Pass the one that is right."
    )


def _declared_count(record: Record, spans_name: str) -> str | None:
    """doccano is known by its extra fields. Without them, its names for the spans are also many a script's."""
    spans = record.fields.get(spans_name)
    has_doccanos_keys = isinstance(spans, list) and isinstance(spans[0], dict) and "start_offset" in spans[0]
    if not has_doccanos_keys and spans_name not in ("label", "labels"):
        return "characters"
    return None if _DOCCANO_FIELDS.isdisjoint(record.fields) else "doccano"
