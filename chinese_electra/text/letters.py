"""Normal forms of a text.

Two texts count as the same if they have the same letters and digits, whatever their spacing, punctuation, case or
width. De-duplication, decontamination, dev splits and `check-data` all use this definition.
"""

import unicodedata
from functools import cache

import numpy as np

# Planes 0 to 3 hold every letter. The table ends there, and look-ups clip to its last entry, which is no letter.
TABLE_SIZE = 0x40000


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


@cache
def letter_codes() -> np.ndarray:
    """Code point -> the code point of the letter's plain, lower-case form, or 0 for what is no letter."""
    characters = np.arange(TABLE_SIZE, dtype="<u4").view("<U1")
    is_letter = np.char.isalnum(characters)
    originals = characters[is_letter]
    plain = np.array(unicodedata.normalize("NFKC", "\n".join(originals.tolist())).lower().split("\n"))
    table = np.zeros(TABLE_SIZE, "<u4")
    # A letter that spells out as several, such as ½, stays as it is, so that each has a place in its text.
    table[is_letter] = np.where(np.char.str_len(plain) == 1, plain.astype("<U1"), originals).view("<u4")
    return table


def letters(text: str) -> str:
    codes = letter_codes().take(code_points(text), mode="clip")
    return codes[codes != 0].tobytes().decode("utf-32-le")


def text_key(text: str) -> str:
    """Equal for two texts that are the same. A text of nothing but symbols, such as 👍, is its own key."""
    return letters(text) or text


_FULL_WIDTH = dict(zip(",.?!:;()", "，。？！：；（）", strict=True))


def unsegment(text: str) -> str:
    """Write pre-segmented Chinese as people do: without spaces, and with full-width punctuation.

    A space stays between two Latin words or numbers, and a mark within a number, as in 3 , 000, stays ASCII.
    """
    words = text.split()
    pieces = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word in _FULL_WIDTH and not (before[-1:].isdigit() and after[:1].isdigit()):
            word = _FULL_WIDTH[word]
        joint = before[-1:] + word[0]
        pieces.append(f" {word}" if before and joint.isascii() and joint.isalnum() else word)
    return "".join(pieces)
