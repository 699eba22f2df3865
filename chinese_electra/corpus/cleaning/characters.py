"""What kind of character each code point is, and the repairs that work a character at a time."""

import re
from contextlib import suppress
from functools import cache

import numpy as np

from chinese_electra.corpus.cleaning.batch import TextBatch
from chinese_electra.text.letters import TABLE_SIZE, letter_codes

HAN = 1
RARE_HAN = 2
"""In neither GB 2312's nor Big5's list of frequent characters."""
WORD_PART = 4
"""A letter or digit of a script that parts its words with spaces."""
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


def kinds_of(batch: TextBatch) -> np.ndarray:
    """The flags above, for every character."""
    return _kind_table().take(batch.codes)


def remove_controls(text: str) -> str:
    return _INVISIBLE_CHARACTER.sub("", _LINE_END.sub("\n", _TERMINAL_CODE.sub("", text)))


def remove_broken_and_controls(text: str) -> str:
    return _BROKEN_CHARACTER.sub("", remove_controls(text))


def normalize_width(text: str) -> str:
    """Narrow letters, digits, spaces and the signs inside a number or name. NFKC would narrow ，：？ as well."""
    return _FULL_WIDTH_RUN.sub(lambda run: run[0].translate(HALF_WIDTH), text)


@cache
def _kind_table() -> np.ndarray:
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
