"""Between tag sequences (BIO, BIOES, BMES, BILOU) and spans."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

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
