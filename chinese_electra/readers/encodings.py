"""Bytes to text. chardet names the encoding, and an undecodable byte is marked, so that only its record is lost."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from chinese_electra.common.errors import UserError

SAMPLE_BYTES = 1 << 18
MAX_ASCII_PREFIX = 16 << 20
"""How far to look for a first non-ASCII byte before settling on UTF-8."""
MARK_BAD_BYTES = "chinese_electra.mark"
"""An error handler that leaves a lone surrogate, which no real text holds, for each undecodable byte."""

_EXAMINED_BYTES = 4096
"""chardet rules out an encoding at its first bad byte, so it is shown no more than it needs."""
_CANDIDATES = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "gb18030", "big5")
_LEAST_CONFIDENCE = 0.02
"""One common character reaches this. Bytes that merely decode, as Big5 does under GB18030, do not."""
# Files labelled with the narrow name often hold characters of the wide one.
_SUPERSETS = {"gbk": "gb18030", "gb2312": "gb18030", "big5": "cp950", "utf-8-sig": "utf-8", "ascii": "utf-8"}
_NON_ASCII = re.compile(rb"[\x80-\xff]")
_LONG_ASCII = re.compile(rb"([\x01-\x7f]{4})(?:[\x01-\x7f]{4})++")
"""ASCII lowers chardet's confidence, so runs are shortened, by multiples of 4 to keep UTF-16 and UTF-32 aligned."""
_ESCAPED_HAN = re.compile(rb"\\u[4-9][0-9a-fA-F]{3}\\u[4-9]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start]
    if error.encoding.startswith(("utf-16", "utf-32")):
        return chr(0xDC00 + byte), error.end
    if byte == 0x80 and error.encoding == "gb18030":  # how Windows saves the euro sign in GBK
        return "€", error.start + 1
    if (
        error.encoding == "cp950"
        and not (added := error.object[error.start :][:2].decode("big5hkscs", "ignore")).isascii()
    ):
        return added, error.start + 2  # Hong Kong's additions, which Python keeps in a codec without Windows' symbols
    return chr(0xDC00 + byte), error.start + 1  # one byte only, so that a line end after it survives


codecs.register_error(MARK_BAD_BYTES, _mark)


def read_sample(stream: IO[bytes]) -> bytes:
    """Read from the start of `stream`, past any ASCII, which reads the same in every narrow encoding."""
    blocks = [stream.read(SAMPLE_BYTES)]
    while blocks[-1] and blocks[-1].isascii() and len(blocks) * SAMPLE_BYTES < MAX_ASCII_PREFIX:
        if _ESCAPED_HAN.search(blocks[-1]):  # JSON that escapes its Chinese stays ASCII to the end
            break
        blocks.append(stream.read(SAMPLE_BYTES))
    if len(blocks) > 1:
        blocks.append(stream.read(_EXAMINED_BYTES))
    return b"".join(blocks)


def choose_encoding(sample: bytes, name: str | Path, override: str | None = None) -> str:
    """The codec for the file `name`, which begins with `sample`."""
    given = canonical_encoding(override) if override is not None else None
    # Without a byte-order mark, these two names leave the order open.
    if given and (given not in ("utf-16", "utf-32") or sample.startswith("".encode(given))):
        return given
    first = None if sample.isascii() else _NON_ASCII.search(sample)
    start = first.start() & ~3 if first else 0
    if not given and b"\0" not in sample[:_EXAMINED_BYTES] and _is_utf8(sample[start : start + _EXAMINED_BYTES]):
        return "utf-8"
    try:
        import chardet
    except ImportError:
        raise UserError(f"{name} is not in UTF-8. Pass --encoding, or run `pip install chardet`.") from None
    found = chardet.detect(
        _LONG_ASCII.sub(rb"\1", sample[start : start + SAMPLE_BYTES]),
        max_bytes=_EXAMINED_BYTES,
        include_encodings=[each for each in _CANDIDATES if each.startswith(given or "")],
        no_match_encoding=None,
    )
    if not found["encoding"] or found["confidence"] < _LEAST_CONFIDENCE:
        raise UserError(
            f"{name}: its encoding cannot be told, or it is not text (it begins {sample[:8].hex(' ').upper()}). "
            "Name the encoding with --encoding, such as gb18030, big5, utf-8 or utf-16-le, or leave the file out."
        )
    return canonical_encoding(found["encoding"])


def _is_utf8(data: bytes) -> bool:
    """The usual file needs no library. A few bad bytes are damage: in GBK or Big5, most characters would be bad."""
    text = codecs.getincrementaldecoder("utf-8")(MARK_BAD_BYTES).decode(data)
    return 4 * len(_SURROGATE.findall(text)) <= len(text) - len(text.encode("ascii", "ignore")) and bool(
        text or not data
    )


def canonical_encoding(name: str) -> str:
    try:
        "".encode(name)
        b"\n\n\n\n".decode(name, MARK_BAD_BYTES)
    except (LookupError, ValueError):
        raise UserError(f"Unknown encoding '{name}'. Use one such as utf-8, utf-16, gb18030 or big5.") from None
    name = codecs.lookup(name).name
    return _SUPERSETS.get(name, name)


def decode_blocks(blocks: Iterable[bytes], encoding: str, *, keep_line_ends: bool = False) -> Iterator[str]:
    """Decode a stream without its byte-order mark. Line ends become line feeds, or else are never cut in two."""
    characters = codecs.getincrementaldecoder(encoding)(MARK_BAD_BYTES)
    decoder = io.IncrementalNewlineDecoder(None, translate=not keep_line_ends)
    begun = False
    for block in blocks:
        text = decoder.decode(characters.decode(block))
        yield text if begun else text.lstrip("\ufeff")
        begun = begun or bool(text)
    yield decoder.decode(characters.decode(b"", final=True), final=True)


def count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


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
