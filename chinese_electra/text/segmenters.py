"""Word segmenters. Each says at which characters of a text a word starts, and never changes the text."""

import logging
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.paths import one_or_many, user_path
from chinese_electra.readers.opening import read_text
from chinese_electra.text.ltp_segmenter import LtpSegmenter, find_ltp_model

SEGMENTERS = ("rjieba", "jieba", "ltp", "none")
# Text is segmented in short stretches, which fit the CPU cache. jieba never joins a word across these marks.
_STRETCH = re.compile(r"(?s:.{1,1500})[^\n。，]*")


class Segmenter(Protocol):
    fallbacks: int
    """Sentences whose words did not add up to their text, and were stored as single tokens."""

    def word_starts(self, text: str) -> NDArray[np.bool_]:
        """One flag for each character. No word spans a line feed, and none depends on the text beyond one."""


@dataclass(frozen=True)
class SegmenterSettings:
    """What is sent to workers, since the segmenters themselves cannot be pickled."""

    name: str = "rjieba"
    user_words: tuple[str, ...] = ()
    """The lines of jieba user dictionaries."""
    ltp_model: str | None = None
    """A local folder."""


def resolve_segmenter(
    name: str, user_dictionaries: Sequence[str | Path] = (), ltp_model: str | Path | None = None
) -> SegmenterSettings:
    """Check the choice, read the dictionaries and fetch the model, so that no worker has to."""
    require_choice("segmenter", name, SEGMENTERS)
    if user_dictionaries and name != "jieba":
        raise UserError(f"The segmenter {name} takes no user dictionary. Add --segmenter jieba.")
    if ltp_model and name != "ltp":
        raise UserError(f"The segmenter {name} takes no LTP model. Add --segmenter ltp.")
    if name == "ltp":
        return SegmenterSettings(name, ltp_model=str(find_ltp_model(ltp_model)))
    lines = [line for path in one_or_many(user_dictionaries) for line in read_text(user_path(path)).split("\n")]
    # jieba wants one space between a word, its frequency and its tag, and takes a tab for part of the word.
    return SegmenterSettings(name, tuple(" ".join(line.split()) for line in lines if line.strip()))


def load_segmenter(settings: SegmenterSettings) -> Segmenter:
    if settings.name == "rjieba":
        import rjieba

        return _LosslessSegmenter(rjieba.cut)
    if settings.name == "jieba":
        return _LosslessSegmenter(_load_jieba(settings.user_words))
    if settings.name == "ltp":
        return LtpSegmenter(Path(settings.ltp_model or ""))
    return _NoSegmenter()


class _NoSegmenter:
    fallbacks = 0

    def word_starts(self, text: str) -> NDArray[np.bool_]:
        return np.ones(len(text), np.bool_)


class _LosslessSegmenter:
    """Wraps a segmenter whose words, spaces included, add up to the text, so that their lengths give the offsets."""

    fallbacks = 0

    def __init__(self, cut: Callable[[str], list[str]]) -> None:
        self._cut = cut

    def word_starts(self, text: str) -> NDArray[np.bool_]:
        lengths = np.concatenate([self._word_lengths(stretch) for stretch in _STRETCH.findall(text) or [""]])
        starts = np.zeros(len(text) + 1, np.bool_)
        starts[0] = True
        starts[np.cumsum(lengths, dtype=np.intp)] = True
        return starts[:-1]

    def _word_lengths(self, text: str) -> NDArray[np.integer]:
        words = self._cut(text)
        try:
            return np.frombuffer(bytes(map(len, words)), np.uint8)  # twice as fast as np.fromiter
        except ValueError:  # a word of over 255 characters
            return np.array(list(map(len, words)))


def _load_jieba(user_words: Iterable[str]) -> Callable[[str], list[str]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it imports the deprecated pkg_resources, and has invalid escapes
        import jieba

    jieba.setLogLevel(logging.WARNING)
    tokenizer = jieba.Tokenizer()
    # Its default cache, in the shared temporary folder, belongs to whichever user came first.
    with tempfile.TemporaryDirectory() as tokenizer.tmp_dir:
        tokenizer.initialize()
    tokenizer.load_userdict(user_words)
    return tokenizer.lcut
