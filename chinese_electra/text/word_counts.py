"""How common Chinese words and characters are, from the dictionary that jieba ships."""

from collections import Counter
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple


class Word(NamedTuple):
    uses: int
    part_of_speech: str


def is_han(character: str) -> bool:
    return len(character) == 1 and ("\u3400" <= character <= "\u9fff" or "\U00020000" <= character <= "\U000323af")


@cache
def dictionary() -> dict[str, Word]:
    """Read as a file, since importing jieba is slow."""
    path = Path(str(distribution("jieba").locate_file("jieba/dict.txt")))
    lines = map(str.split, path.read_text(encoding="utf-8").splitlines())
    return {word: Word(int(uses), part) for word, uses, part in lines}


@cache
def common_characters(count: int) -> dict[str, int]:
    uses: Counter[str] = Counter()
    for word, entry in dictionary().items():
        for character in word:
            uses[character] += entry.uses
    return dict([(character, total) for character, total in uses.most_common() if is_han(character)][:count])
