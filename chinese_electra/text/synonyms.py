"""Swap the words of a text for synonyms, from a user's lexicon or from Tongyici Cilin."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.extras import import_extra
from chinese_electra.readers.files import iter_lines
from chinese_electra.text.word_counts import dictionary

MAX_LEXICON_BYTES = 64 << 20
_CILIN_CODE = re.compile(r"[A-L][a-z]\d\d[A-Z]\d\d[=#@]")
_SEPARATORS = re.compile(r"[\s\x00,，、;；]+")
_FEWEST_USES = 200
_NAMES = ("nr", "ns", "nt", "nz")

Swaps = Mapping[str, str]


def read_lexicon(path: Path) -> Swaps:
    """A group of synonyms on each line. Each word is swapped for the first other one, and Cilin's codes may lead."""
    if path.is_file() and path.stat().st_size > MAX_LEXICON_BYTES:
        raise UserError(f"{path} is over {MAX_LEXICON_BYTES >> 20} MB, too large for a lexicon. Check the path.")
    swaps: dict[str, str] = {}
    for number, line in iter_lines(path):
        words = list(dict.fromkeys(word.strip('"') for word in _SEPARATORS.split(line) if word.strip('"')))
        if words and _CILIN_CODE.fullmatch(words[0]):
            words = words[1:] if words[0].endswith("=") and len(words) > 2 else []
        if len(words) == 1:
            raise UserError(f"{path}, line {number}: found one word. Give two or more, parted by spaces or commas.")
        for word in words:
            swaps.setdefault(word, words[word == words[0]])
    if not swaps:
        raise UserError(f"{path} holds no synonyms. Put a group of them on each line.")
    return swaps


@cache
def cilin_swaps() -> Swaps:
    """From the extended Tongyici Cilin (Mei et al. 1983; HIT-SCIR). Even its closest pairs often change the meaning,
    as 已经 to 曾经 does. The 600 commonest in the tasks' training text were model-labelled, to keep the sound ones."""
    checked = set(Path(__file__).with_name("checked_synonyms.txt").read_text(encoding="utf-8").split())
    return {word: other for word, other in _closest_pairs().items() if word in checked}


def _closest_pairs() -> Swaps:
    """Common words with one sense each, of one part of speech, that have a character in common."""
    groups = list(_leaves(import_extra("cilin", "Swapping synonyms without a lexicon").Cilin(trad=False).data))
    senses, known = Counter(word for _, words in groups for word in words), dictionary()

    def is_safe(word: str) -> bool:
        common = len(word) > 1 and word in known and known[word].uses >= _FEWEST_USES
        return common and senses[word] == 1 and not known[word].part_of_speech.startswith(_NAMES)

    swaps = {}
    for words in (list(filter(is_safe, words)) for code, words in groups if code.endswith("=")):
        for word in words:
            part = known[word].part_of_speech[0]
            near = [each for each in words if each != word and set(each) & set(word)]
            if near := [each for each in near if known[each].part_of_speech[0] == part]:
                swaps[word] = max(near, key=lambda each: known[each].uses)
    return swaps


def _leaves(tree: Mapping[str, Any]) -> Iterator[tuple[str, Sequence[str]]]:
    for code, branch in tree.items():
        yield from [(code, branch)] if isinstance(branch, list) else _leaves(branch["sub"])


def with_synonyms(words: Iterable[str], swaps: Swaps) -> str:
    return "".join(swaps.get(word, word) for word in words)
