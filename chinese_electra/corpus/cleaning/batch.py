"""The arrays that the cleaning steps share: a batch of texts as code points, with its lines, letters and phrases.

Cleaning is vectorised. Each step makes a few NumPy calls over a whole batch, and runs regular expressions only on the
few lines that those calls pick out.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import TypeVar

import numpy as np

from chinese_electra.text.letters import TABLE_SIZE, code_points, letter_codes

Item = TypeVar("Item")

# Large enough to hide numpy's cost per call, and small enough that the arrays of one step stay in the cache.
BATCH_CHARACTERS = 1 << 18
_ODD_MULTIPLIER = 0x9E3779B97F4A7C15
_BLOOM_BITS = 16
# s2tw gives the character forms that most Traditional text uses (為, 裡), and leaves the choice of words alone.
_OPENCC_CONFIGS = {"simplified": "t2s", "traditional": "s2tw"}
# The surnames of about nine in ten people, for recognising editors' credits and masked names.
SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林高罗郑梁谢宋唐许邓韩冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁任卢姚沈钟姜崔谭陆"
    "范汪廖石金韦贾夏付傅方邹熊白孟秦邱侯江尹薛闫段雷龙黎史陶贺毛郝顾龚邵万覃武钱戴严莫孔常汤赖萧洪庄詹游施柯欧某"
    "張劉陳楊黃趙吳孫馬羅鄭謝許鄧韓馮蔣葉蘇呂盧鍾譚陸韋賈鄒閆龍賀顧龔萬錢嚴湯賴蕭莊歐"
)


def in_batches(
    items: Iterable[Item], length: Callable[[Item], int], size: int = BATCH_CHARACTERS
) -> Iterator[list[Item]]:
    batch: list[Item] = []
    characters = 0
    for item in items:
        batch.append(item)
        characters += length(item) + 1
        if characters >= size:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


class TextBatch:
    """Texts end to end, each followed by a line feed. Text `i` and its line feed span `bounds[i] : bounds[i + 1]`."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.joined = "\n".join([*texts, ""])
        self.codes = code_points(self.joined)
        self.lengths = np.fromiter(map(len, texts), np.intp, len(texts))
        self.bounds = np.concatenate(([0], np.cumsum(self.lengths + 1)))

    def owners(self, positions: np.ndarray) -> np.ndarray:
        """The text that each position lies in."""
        return self.bounds.searchsorted(positions, "right") - 1

    def count(self, marked: np.ndarray) -> np.ndarray:
        """How many of each text's characters are marked."""
        return np.add.reduceat(marked.view(np.uint8), self.bounds[:-1], dtype=np.int32)


def splitmix64(values: np.ndarray) -> np.ndarray:
    """SplitMix64's output function. Stored hashes depend on it, and numpy's generators may change between releases."""
    values = values.astype(np.uint64) + np.uint64(_ODD_MULTIPLIER)
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def ngram_hashes(values: np.ndarray, n: int) -> np.ndarray:
    """A polynomial hash of every `n` values in a row, in about log2(n) passes. Its high bits are the good ones."""
    count = len(values) - n + 1
    if count <= 0:
        return values[:0]
    kind, modulus = values.dtype.type, 1 << 8 * values.itemsize
    hashes, width = values, 1
    for bit in f"{n:b}"[1:]:
        doubled = hashes[:-width] * kind(pow(_ODD_MULTIPLIER, width, modulus))
        doubled += hashes[width:]
        hashes, width = doubled, 2 * width
        if bit == "1":
            hashes = hashes[:-1] * kind(_ODD_MULTIPLIER % modulus)
            hashes += values[width:]
            width += 1
    return hashes * kind(_ODD_MULTIPLIER % modulus)


def span_hashes(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """A 64-bit polynomial hash of each `values[start:stop]`, from one running sum, whatever their number and length."""
    powers, inverse_powers = _powers(1 << max(len(values), 2 * BATCH_CHARACTERS - 1).bit_length())
    sums = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(values * powers[: len(values)], out=sums[1:])
    return (sums[stops] - sums[starts]) * inverse_powers[starts]


@lru_cache(1)
def _powers(count: int) -> list[np.ndarray]:
    bases = _ODD_MULTIPLIER, pow(_ODD_MULTIPLIER, -1, 1 << 64)
    return [np.cumprod(np.full(count, base, np.uint64)) for base in bases]


class Lines:
    """Line `i` spans `starts[i] : ends[i]`. Text `t` has the lines from `first_of_text[t]` to the next text's first."""

    def __init__(self, batch: TextBatch) -> None:
        self._joined = batch.joined
        self.ends = np.flatnonzero(batch.codes == ord("\n"))
        self.starts = np.concatenate(([0], self.ends[:-1] + 1))
        self.lengths = self.ends - self.starts
        self.first_of_text = self.starts.searchsorted(batch.bounds)

    def __len__(self) -> int:
        return len(self.ends)

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The line that each position lies in."""
        return self.ends.searchsorted(positions)

    def count(self, positions: np.ndarray) -> np.ndarray:
        """How many of the sorted `positions` lie in each line."""
        return np.diff(positions.searchsorted(self.ends), prepend=0)

    def total_by_text(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.first_of_text[:-1], dtype=np.intp)

    def texts(self, numbers: np.ndarray) -> list[str]:
        spans = zip(self.starts[numbers].tolist(), self.ends[numbers].tolist(), strict=True)
        return [self._joined[start:end] for start, end in spans]


# Character classes, as bit flags.
HAN = 1
RARE_HAN = 2
"""In neither GB 2312's nor Big5's list of frequent characters."""
WORD_PART = 4
"""A letter or digit of a script that separates its words with spaces."""
SYLLABLE = 8
"""Kana and hangul."""
BROKEN = 16
"""What a decoder leaves when it fails: U+FFFD, private use, C1 controls, surrogates."""
HIGH_BYTE = 32
"""What Windows-1252 makes of a byte above 127."""
CONTROL = 64
"""Invisible, or a line end other than the line feed."""

_HAN = [(0x3007, 0x3007), (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x323AF)]
_SYLLABLES = [(0x3041, 0x30FA), (0xAC00, 0xD7A3), (0xFF66, 0xFF9D)]
_BROKEN = [(0x80, 0x9F), (0xD800, 0xF8FF), (0xFFFC, 0xFFFF), (0xF0000, 0x10FFFF)]
_LINE_ENDS = [(0x0B, 0x0D), (0x2028, 0x2029)]
_INVISIBLE = [
    (0x00, 0x08), (0x0E, 0x1F), (0x7F, 0x7F), (0xAD, 0xAD), (0x61C, 0x61C), (0x180E, 0x180E), (0x200B, 0x200F),
    (0x202A, 0x202E), (0x2060, 0x206F), (0xFE00, 0xFE0F), (0xFEFF, 0xFEFF), (0xFFF9, 0xFFFB), (0xE0000, 0xE01EF),
]  # fmt: skip
# Everyday characters of written Cantonese and of Taiwan's, which the two standards leave out.
_COLLOQUIAL = (
    "嘅咗喺啲冇佢哋嘢嚟咁噉唔嗰咩睇啱嘥攞搵嬲瞓攰曬囉㗎喎噃嘞啩咋嚿嘈冚揸揾諗谂氹乜冧黐畀俾嗮吖喔欸齁蛤嘛裏綫衞着"
)


def _pattern(ranges: list[tuple[int, int]]) -> str:
    return "[" + "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in ranges) + "]"


_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_LINE_END = re.compile(_pattern(_LINE_ENDS))
_INVISIBLE_CHARACTER = re.compile(_pattern(_INVISIBLE))
_BROKEN_CHARACTER = re.compile(_pattern(_BROKEN))
_FULL_WIDTH_RUN = re.compile("[０-９Ａ-Ｚａ-ｚ](?:[０-９Ａ-Ｚａ-ｚ％]|[．－／＿＠＋＆](?=[０-９Ａ-Ｚａ-ｚ]))*|\u3000")
HALF_WIDTH = {code: code - ord("Ａ") + ord("A") for code in range(ord("！"), ord("～") + 1)} | {0x3000: ord(" ")}


def character_flags(batch: TextBatch) -> np.ndarray:
    """The flags above, for every character."""
    return _flag_table().take(batch.codes)


def remove_controls(text: str) -> str:
    return _INVISIBLE_CHARACTER.sub("", _LINE_END.sub("\n", _TERMINAL_CODE.sub("", text)))


def remove_broken_and_controls(text: str) -> str:
    return _BROKEN_CHARACTER.sub("", remove_controls(text))


def normalize_width(text: str) -> str:
    """Narrow letters, digits, spaces and the signs inside a number or name. NFKC would narrow ，：？ as well."""
    return _FULL_WIDTH_RUN.sub(lambda run: run[0].translate(HALF_WIDTH), text)


@cache
def _flag_table() -> np.ndarray:
    table = np.zeros(0x110000, np.uint8)
    table[:TABLE_SIZE][letter_codes() != 0] = WORD_PART
    for kind, ranges in [
        (HAN | RARE_HAN, _HAN),
        (SYLLABLE, _SYLLABLES),
        (BROKEN, _BROKEN),
        (CONTROL, _LINE_ENDS + _INVISIBLE),
    ]:
        for first, last in ranges:
            table[first : last + 1] = kind
    frequent = _decode_rows("gb2312", 0xB0A1, 0xD7F9) + _decode_rows("big5", 0xA440, 0xC67E) + _COLLOQUIAL + "〇"
    table[list(map(ord, frequent))] = HAN
    # Quotes, dashes and the middle dot are high bytes too, but Chinese sets them side by side all the time.
    high_bytes = set(bytes(range(0x80, 0x100)).decode("cp1252", "ignore")) - set("\xa0·•…‘’“”–—×÷°")
    table[[*map(ord, high_bytes), *range(0x80, 0xA0)]] |= HIGH_BYTE
    return table


def _decode_rows(encoding: str, first: int, last: int) -> str:
    characters = []
    for code in range(first, last + 1):
        if code & 0xFF >= 0x40:
            with suppress(UnicodeDecodeError):
                characters.append(code.to_bytes(2).decode(encoding))
    return "".join(characters)


@cache
def letter_table() -> np.ndarray:
    """Code point -> a 32-bit hash of its letter, or 0 for what is no letter."""
    codes = letter_codes()
    return np.where(codes != 0, np.maximum(splitmix64(codes) >> 32, 1), 0).astype(np.uint32)


class Letters:
    """The hashed letters of a batch (see `text.letters`). Those of text `i` span `bounds[i] : bounds[i + 1]`."""

    def __init__(self, batch: TextBatch, table: np.ndarray) -> None:
        hashes = table.take(batch.codes, mode="clip")
        self.positions = np.flatnonzero(hashes != 0)
        """Where each letter is in the batch."""
        self.hashes = hashes.take(self.positions)
        self.bounds = self.positions.searchsorted(batch.bounds)
        self.counts = np.diff(self.bounds)


class PhraseFinder:
    """Finds where phrases may start, by prefixes as long as the shortest phrase. The caller checks the rest.

    It searches for hundreds of phrases in one pass. One regular expression for them all is a hundred times slower.
    """

    def __init__(self, phrases: Iterable[str]) -> None:
        phrases = list(phrases)
        self._width = min(map(len, phrases))
        prefixes = code_points("".join(phrase[: self._width] for phrase in phrases))
        hashes = ngram_hashes(prefixes, self._width)[:: self._width]
        self._hashes, self._phrase_numbers = np.unique(hashes, return_index=True)
        self._bloom = np.zeros(1 << _BLOOM_BITS, bool)
        self._bloom[hashes >> (32 - _BLOOM_BITS)] = True

    def find(self, batch: TextBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions, and for each the number of the first phrase with that prefix."""
        hashes, bloom_slots = _prefix_hashes(batch, self._width)
        positions = np.flatnonzero(self._bloom.take(bloom_slots))
        places = self._hashes.searchsorted(hashes[positions])
        found = self._hashes.take(places, mode="clip") == hashes[positions]
        return positions[found], self._phrase_numbers[places[found]]


@lru_cache(1)
def _prefix_hashes(batch: TextBatch, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Cached, because several finders search the same batch."""
    hashes = ngram_hashes(batch.codes, width)
    return hashes, (hashes >> (32 - _BLOOM_BITS)).astype(np.intp)


@cache
def converter(script: str) -> Callable[[str], str]:
    from opencc import OpenCC

    return OpenCC(_OPENCC_CONFIGS[script]).convert


def in_both_scripts(simplified: Iterable[str]) -> set[str]:
    phrases = set(simplified)
    return phrases | set(map(converter("traditional"), phrases))
