"""Tell text in another language from Chinese that is full of terms, commands, readings and quotations."""

import re

import numpy as np

from chinese_electra.corpus.cleaning.batch import TextBatch
from chinese_electra.corpus.cleaning.characters import HAN, SYLLABLE, WORD_PART

# Japanese can be two thirds Han characters, so kana must far outweigh them.
_SYLLABLE_WEIGHT = 6
# A text with this many times too few Han characters is not read a second time.
_HOPELESS = 8

_HAN = "\u3400-\u9fff"
_SYLLABLES = "\u3041-\u30fa\u30fc\uac00-\ud7a3"
# It has a Chinese word, and opens or closes in Chinese.
_CHINESE_LINE = re.compile(rf"(?=.*[{_HAN}].*[{_HAN}])(?:[\W\d]{{0,8}}[{_HAN}]|.*[{_HAN}][^\w.]{{0,8}}$)")
_LONGEST_LINE = 500
_PHRASE = re.compile(rf"[^\W{_HAN}{_SYLLABLES}][^{_HAN}{_SYLLABLES}]*")
_WORD = re.compile(r"[^\W_]+")
_GRAMMAR = re.compile(
    r"\b(?:the|of|and|is|are|was|were|that|this|with|you|les?|la|est|une?|der|die|das|und|ist|el|los|que|и|в|на)\b"
    r"|\b[a-zа-я]{3,}[.?!](?: |$)",
    re.IGNORECASE,
)
_SYLLABLE_RUN = re.compile(f"[{_SYLLABLES}]+")
_QUOTED_SYLLABLES = re.compile(f'[「『“‘"《（(][{_SYLLABLES}{_HAN} ]+[」』”’"》）)]')
_ONLY_IN_CHINESE = re.compile("[是们們这這吗嗎呢么麼很没沒说說语]")


def not_chinese(batch: TextBatch, kinds: np.ndarray, min_share: float) -> np.ndarray:
    """Which texts have too few Han characters, out of those and other words. `Kubernetes` is one word."""
    han = batch.count(kinds & HAN != 0)
    in_word = kinds & WORD_PART != 0
    word_ends = np.flatnonzero(in_word[:-1] & ~in_word[1:])
    syllables = np.flatnonzero(kinds == SYLLABLE)
    others = np.diff(word_ends.searchsorted(batch.bounds) + _SYLLABLE_WEIGHT * syllables.searchsorted(batch.bounds))
    share = han / np.maximum(han + others, 1)
    for number in np.flatnonzero((share < min_share) & (share >= min_share / _HOPELESS)).tolist():
        others[number] = max(others[number] - sum(map(_embedded_words, batch.texts[number].split("\n"))), 0)
    return han / np.maximum(han + others, 1) < min_share


def _embedded_words(line: str) -> int:
    """How many fewer words a Chinese line has once each foreign phrase with no grammar of its own counts as one."""
    if len(line) > _LONGEST_LINE or not _CHINESE_LINE.match(line):
        return 0
    phrases = [phrase for phrase in _PHRASE.findall(line) if not _GRAMMAR.search(phrase)]
    fewer = sum(max(len(_WORD.findall(phrase)) - 1, 0) for phrase in phrases)
    unquoted_runs = _SYLLABLE_RUN.findall(_QUOTED_SYLLABLES.sub("", line))
    if len(unquoted_runs) <= len(_ONLY_IN_CHINESE.findall(line)):
        fewer += sum(_SYLLABLE_WEIGHT * len(run) - 1 for run in _SYLLABLE_RUN.findall(line))
    return fewer
