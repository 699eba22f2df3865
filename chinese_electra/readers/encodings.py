"""Tell the encoding of Chinese text from its bytes.

Decoding without an error proves little: Big5 decodes as GB18030, to nonsense. So when the bytes are not UTF-8, each
candidate is judged by how much its result looks like Chinese.
"""

import codecs
import re
from collections import Counter
from functools import cache

from chinese_electra.common.errors import UserError

SAMPLE_BYTES = 1 << 16
MARK_BAD_BYTES = "chinese_electra.mark"
"""An error handler that leaves a lone surrogate, which no real text holds, for each undecodable byte."""

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # begins with UTF-16's mark, so it comes first
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    ("\ufeff".encode("gb18030"), "gb18030"),
)
# Files labelled with the narrow name often hold characters of the wide one.
_SUPERSETS = {"gbk": "gb18030", "gb2312": "gb18030", "big5": "cp950", "utf-8-sig": "utf-8", "ascii": "utf-8"}
_FREQUENT = frozenset(
    "，。、：；？！“”「」（）《》的一是不了在人有我他中大上以到和地也你生就年要出得可多天小好而能下子之自用作家"
    "方成行日月分本很心前如事都其然起看去面定法文高十三二工公主吃太快酒店服味道感房新手意所北京台市名外部"
    "这个们来为国说时会对过发后里么经学现没动还进样开实评价质书错东觉欢长问题电业"
    "這個們來為國說時會對過發後裡麼經學現沒動還進樣開實評價質書錯東覺歡長問題電業"
)
_NON_ASCII = re.compile(rb"[\x80-\xff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL_BYTES = bytes([*range(0x09), *range(0x0E, 0x1A), *range(0x1C, 0x20)])


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    if error.encoding.startswith(("utf-16", "utf-32")):
        return chr(0xDC00 + error.object[error.start]), error.end
    byte = error.object[error.start]
    if byte == 0x80 and error.encoding == "gb18030":  # how Windows saves the euro sign in GBK
        return "€", error.start + 1
    return chr(0xDC00 + byte), error.start + 1  # one byte only, so that a line end after it survives


codecs.register_error(MARK_BAD_BYTES, _mark)


def find_bad_character(text: str) -> int:
    """Where `text` holds an undecodable byte or half a surrogate pair; -1 if nowhere."""
    try:
        text.encode("utf-32-le")  # several times faster than searching
    except UnicodeEncodeError as error:
        return error.start
    return -1


def show_bad_characters(text: str) -> str:
    """Make text that holds undecodable bytes safe to print and to store."""
    return _SURROGATE.sub("\ufffd", text)


def canonical_encoding(name: str) -> str:
    try:
        "".encode(name)
        b"\n\n\n\n".decode(name, MARK_BAD_BYTES)
    except (LookupError, ValueError):
        raise UserError(f"Unknown encoding '{name}'. Use one such as utf-8, utf-16, gb18030 or big5.") from None
    name = codecs.lookup(name).name
    return _SUPERSETS.get(name, name)


def choose_encoding(sample: bytes, override: str | None = None) -> str | None:
    """The codec for a file that begins with `sample`; None if that is not text in an encoding used for Chinese."""
    marked = next((name for mark, name in _BYTE_ORDER_MARKS if sample.startswith(mark)), None)
    if override is None:
        return marked or _guess(sample)
    name = canonical_encoding(override)
    if name in ("utf-16", "utf-32"):
        if marked and marked.startswith(name):
            return marked
        return max(f"{name}-le", f"{name}-be", key=lambda order: _likeness(_decode(sample, order), count_ascii=True))
    return name


def _guess(sample: bytes) -> str | None:
    # ASCII reads the same in every narrow candidate, so the evidence starts at the first other byte.
    first = None if sample.isascii() else _NON_ASCII.search(sample)
    start = first.start() & ~1 if first else 0
    start = start if start > SAMPLE_BYTES // 2 else 0
    sample = sample[start : start + SAMPLE_BYTES]
    valid_utf8 = _decode(sample, "utf-8", "ignore")
    bad = len(_decode(sample, "utf-8")) - len(valid_utf8)
    if len(sample.translate(None, _CONTROL_BYTES)) < len(sample):
        wide = {name: _likeness(_decode(sample, name), count_ascii=True) for name in ("utf-16-le", "utf-16-be")}
        if max(wide.values()) > 0.9:
            return max(wide, key=wide.__getitem__)
        # A run of zeros is what a crash leaves in a text file; scattered control bytes mean that it is not text.
        rest = re.sub(b"\0{16,}", b"", sample)
        if not rest or len(rest) - len(rest.translate(None, _CONTROL_BYTES)) > 2 + len(sample) // 50:
            return None
    good = len(valid_utf8) - len(valid_utf8.encode("ascii", "ignore"))
    # By chance some of GBK's and Big5's bytes form valid UTF-8, but hardly ever a common Han character.
    if good >= 4 * bad or sum(map(_common_characters().__contains__, valid_utf8)) > bad / 2:
        return "utf-8"
    narrow = {}
    for name in ("gb18030", "cp950", "big5hkscs"):
        narrow[name] = _likeness(_decode(sample, name))
        if name == "gb18030" and narrow[name] > 1.2:  # out of reach for Big5 read wrongly
            break
    best = max(narrow, key=narrow.__getitem__)
    if narrow[best] > 0.5:
        return best
    return "utf-8" if bad <= 2 + len(sample) // 1000 else None


def _decode(sample: bytes, encoding: str, errors: str = "replace") -> str:
    """A sample may end inside a character, which is not held against it."""
    return codecs.getincrementaldecoder(encoding)(errors).decode(sample, final=len(sample) < SAMPLE_BYTES)


def _likeness(text: str, *, count_ascii: bool = False) -> float:
    """Above 1 for Chinese prose; near 0 or below for bytes decoded wrongly."""
    common = _common_characters()
    points = total = 0
    for character, count in Counter(text).items():
        if character.isascii():
            if not count_ascii:
                continue
            points += count * (2 if character.isprintable() or character in "\t\r\n" else -2)
        elif character == "\ufffd" or "\ue000" <= character <= "\uf8ff":  # undecodable, or for private use
            points -= 2 * count
        else:
            points += count * (2 if character in _FREQUENT else character in common)
        total += count
    return points / total if total else 0.0


@cache
def _common_characters() -> frozenset[str]:
    """Punctuation, full-width forms, and the everyday characters of GB 2312's and Big5's first levels."""
    gb = (bytes((lead, trail)) for lead in (0xA1, 0xA3, *range(0xB0, 0xD8)) for trail in range(0xA1, 0xFF))
    trails = (*range(0x40, 0x7F), *range(0xA1, 0xFF))
    big5 = (bytes((lead, trail)) for lead in range(0xA4, 0xC6) for trail in trails)
    characters = b"".join(gb).decode("gb18030") + b"".join(big5).decode("cp950")
    return frozenset(character for character in characters if character > "\u2000")
