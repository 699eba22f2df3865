"""Open a user's file wherever it lies and however it was saved, as bytes, text or lines."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import IO

from chinese_electra.common.errors import UserError
from chinese_electra.readers.compression import UnreadableError, decompressed, open_zip, open_zip_member
from chinese_electra.readers.encodings import (
    SAMPLE_BYTES,
    choose_encoding,
    count_lines,
    decode_blocks,
    find_bad_character,
    read_sample,
)
from chinese_electra.readers.hub import is_hub_address, open_hub_file
from chinese_electra.readers.inputs import Input, Piece
from chinese_electra.readers.records import MAX_EXACT_CHARACTERS, Skipped, cut_lines, without_fences

# --- Local files, in any compression and encoding and with any line ends.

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


def _check_blocks(blocks: Iterable[str], name: str | Path, encoding: str, *, refuse_bad_bytes: bool) -> Iterator[str]:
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
        yield from _check_blocks(decode_blocks(blocks, encoding), path, encoding, refuse_bad_bytes=True)


# --- Inputs, which may be on disk, in a zip archive or on the hub.

_REQUEST_BYTES = 16 << 20


def open_location(location: str, size: int, *, head_only: bool = False) -> IO[bytes]:
    """With `head_only`, a hub file is fetched in small requests, since only its start will be read."""
    if is_hub_address(location):
        return open_hub_file(location, size, SAMPLE_BYTES if head_only else _REQUEST_BYTES)
    return open_stored(location)


def open_archive(input: Input) -> zipfile.ZipFile:
    return _archive(input.location, input.archive_size or input.size, input.stamp.partition("#")[0], os.getpid())


@lru_cache(maxsize=1)
def _archive(location: str, size: int, stamp: str, process: int) -> zipfile.ZipFile:
    """Kept open, since an archive may list a million members. A forked process must not share its position."""
    return open_zip(open_location(location, size), location)


@contextmanager
def open_content(input: Input, *, head_only: bool = False) -> Iterator[tuple[IO[bytes], list[str]]]:
    """Yield the decompressed bytes, and the compressions undone."""
    if input.member is None:
        stored, outer = open_location(input.location, input.size, head_only=head_only), []
    else:
        archive = open_archive(input)
        stored, outer = open_zip_member(archive, archive.infolist()[input.member], input.name), ["zip"]
    with stored, decompressed(stored, input.name, input.size, in_archive=bool(outer)) as (content, layers):
        yield content, outer + layers


@contextmanager
def open_seekable(input: Input, *, head_only: bool = False) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        if input.compression is None:
            yield stack.enter_context(open_location(input.location, input.size, head_only=head_only))
            return
        copy = stack.enter_context(tempfile.TemporaryFile())
        with open_content(input) as (content, _):
            shutil.copyfileobj(content, copy)
        copy.seek(0)
        yield copy


def text_blocks(piece: Piece, *, keep_line_ends: bool = False) -> Iterator[str]:
    input, encoding = piece.input, piece.input.encoding or "utf-8"
    blocks = decode_blocks(_byte_blocks(piece), encoding, keep_line_ends=keep_line_ends)
    if input.compression or input.purpose.exact:
        blocks = _check_blocks(blocks, input.name, encoding, refuse_bad_bytes=input.purpose.exact)
    if not input.purpose.exact:  # joined files have byte-order marks in the middle; in a task, offsets may count them
        blocks = (block.replace("\ufeff", "") for block in blocks)
    return without_fences(blocks) if input.fenced else blocks


def _byte_blocks(piece: Piece) -> Iterator[bytes]:
    input = piece.input
    if input.compression:
        with open_content(input) as (content, _):
            # One step at a time, so that all the text before any damage is counted into its line number.
            yield from iter(lambda: content.read1(BLOCK_BYTES), b"")  # type: ignore[attr-defined]
        return
    left = (input.size if piece.end is None else piece.end) - piece.start
    with open_location(input.location, input.size) as stream:
        stream.seek(piece.start)
        while left > 0:
            try:
                block = stream.read(min(BLOCK_BYTES, left))
            except OSError as error:
                raise UnreadableError(input.name, f"reading failed ({error}). Run the command again.") from error
            if not block:
                raise UnreadableError(input.name, "it has shrunk since the run began. Run the command again.")
            left -= len(block)
            yield block
