"""Read a user's text file however it was saved: any compression, encoding or line end."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from chinese_electra.common.errors import UserError
from chinese_electra.readers.compression import UnreadableError, decompressed
from chinese_electra.readers.encodings import MARK_BAD_BYTES, SAMPLE_BYTES, choose_encoding, find_bad_character

MAX_ASCII_PREFIX = 16 << 20
"""How far to look for a first non-ASCII byte before settling on UTF-8."""
MAX_LINE_CHARACTERS = 256 << 20
"""Generous, since a whole JSON data set may be one line."""
_BLOCK_BYTES = 1 << 18
_ESCAPED_HAN = re.compile(rb"\\u[4-9][0-9a-fA-F]{3}\\u[4-9]")


def open_stored(path: str | Path) -> IO[bytes]:
    """Open a file as it lies on disk."""
    try:
        return Path(path).open("rb")
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"{path}: no such file. Check the path.") from None
    except OSError as error:
        if Path(path).is_dir():
            raise UserError(f"{path} is a folder. Name a file in it.") from None
        raise UserError(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.") from None


@contextmanager
def open_binary(path: str | Path) -> Iterator[IO[bytes]]:
    """Open a file in a `with` block, undoing gz, bz2, xz, zstd or a one-file zip, whatever its name says."""
    with open_stored(path) as stored, decompressed(stored, str(path), os.fstat(stored.fileno()).st_size) as opened:
        yield opened[0]


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """The whole file, without its byte-order mark, and with every line end made a line feed."""
    return "".join(_strict_blocks(path, encoding))


def iter_lines(path: str | Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text. Only LF, CRLF and CR end a line."""
    unfinished: list[str] = []
    number, length = 1, 0
    for block in _strict_blocks(path, encoding):
        *lines, rest = block.split("\n")
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            yield from enumerate(lines, number)
            number, unfinished, length = number + len(lines), [], 0
        unfinished.append(rest)
        length += len(rest)
        if length > MAX_LINE_CHARACTERS:
            raise UserError(f"{path}, line {number} is over {MAX_LINE_CHARACTERS:,} characters long. Split it.")
    if length:
        yield number, "".join(unfinished)


def read_sample(stream: IO[bytes]) -> bytes:
    """Read from the start of `stream` until there is enough to tell its encoding."""
    blocks = [stream.read(SAMPLE_BYTES)]
    while blocks[-1] and blocks[-1].isascii() and len(blocks) * SAMPLE_BYTES < MAX_ASCII_PREFIX:
        if _ESCAPED_HAN.search(blocks[-1]):  # JSON that escapes its Chinese stays ASCII to the end
            break
        blocks.append(stream.read(SAMPLE_BYTES))
    if len(blocks) > 1:
        blocks.append(stream.read(SAMPLE_BYTES))
    return b"".join(blocks)


def require_encoding(sample: bytes, name: str | Path, override: str | None) -> str:
    encoding = choose_encoding(sample, override)
    if encoding is None:
        raise UserError(
            f"{name}, line 1: not text in UTF-8, UTF-16, GB18030 or Big5 (it begins {sample[:8].hex(' ').upper()}). "
            "Save it as UTF-8 text, or leave it out."
        )
    return encoding


def decode_blocks(blocks: Iterator[bytes], encoding: str) -> Iterator[str]:
    """Decode a stream, making each line end a line feed and each undecodable byte a lone surrogate."""
    characters = codecs.getincrementaldecoder(encoding)(MARK_BAD_BYTES)
    decoder = io.IncrementalNewlineDecoder(None, translate=True)
    for block in blocks:
        yield decoder.decode(characters.decode(block))
    yield decoder.decode(characters.decode(b"", final=True), final=True)


def _strict_blocks(path: str | Path, encoding: str | None) -> Iterator[str]:
    line = 1
    try:
        with open_binary(path) as stream:
            sample = read_sample(stream)
            encoding = require_encoding(sample, path, encoding)

            def blocks() -> Iterator[bytes]:
                yield sample
                yield from iter(lambda: stream.read(_BLOCK_BYTES), b"")

            for index, text in enumerate(decode_blocks(blocks(), encoding)):
                if (position := find_bad_character(text)) >= 0:
                    line += text.count("\n", 0, position)
                    raise UserError(
                        f"{path}, line {line}: the byte {ord(text[position]) & 0xFF:02X} is not valid {encoding}. "
                        "Correct that line, or save the file as UTF-8."
                    )
                line += text.count("\n")
                yield text.lstrip("\ufeff") if index == 0 else text
    except UnreadableError as error:
        raise error.at_line(line) from error
