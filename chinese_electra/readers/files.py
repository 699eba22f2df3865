"""Read a user's text file however it was saved: any compression, encoding or line end."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

from chinese_electra.common.errors import UserError
from chinese_electra.readers.compression import UnreadableError, decompressed
from chinese_electra.readers.encodings import (
    choose_encoding,
    count_lines,
    decode_blocks,
    find_bad_character,
    read_sample,
)
from chinese_electra.readers.formats.framing import MAX_EXACT_CHARACTERS, Skipped, cut_lines

BLOCK_BYTES = 1 << 18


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
    return "".join(_text_blocks(path, encoding))


def iter_lines(path: str | Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text. Only LF, CRLF and CR end a line."""
    for number, text in cut_lines(_text_blocks(path, encoding), 1, limit=MAX_EXACT_CHARACTERS):
        if isinstance(text, Skipped):
            raise UserError(f"{path}, line {number}: {text.problem}")
        yield number, text


def checked(blocks: Iterable[str], name: str | Path, encoding: str, *, refuse_bad_bytes: bool) -> Iterator[str]:
    """Count lines, so that damage to the file is reported with the line reached."""
    line = 1
    try:
        for text in blocks:
            if refuse_bad_bytes and (position := find_bad_character(text)) >= 0:
                raise UserError(
                    f"{name}, line {line + count_lines(text[:position])}: the byte {ord(text[position]) & 0xFF:02X} is "
                    f"not valid {encoding}. Correct that line, or pass --encoding."
                )
            line += count_lines(text)
            yield text
    except UnreadableError as error:
        raise error.at_line(line) from error


def _text_blocks(path: str | Path, override: str | None) -> Iterator[str]:
    with open_binary(path) as stream:
        sample = read_sample(stream)
        encoding = choose_encoding(sample, path, override)
        blocks = chain([sample], iter(lambda: stream.read(BLOCK_BYTES), b""))
        yield from checked(decode_blocks(blocks, encoding), path, encoding, refuse_bad_bytes=True)
