"""Open an input wherever it lies: on disk, in a zip archive or on the hub."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import IO

from chinese_electra.readers.compression import UnreadableError, decompressed, open_zip, open_zip_member
from chinese_electra.readers.files import decode_blocks, open_stored
from chinese_electra.readers.hub_files import is_hub_address, open_hub_file
from chinese_electra.readers.inputs import Input, Piece

BLOCK_BYTES = 1 << 18


def open_location(location: str) -> IO[bytes]:
    return open_hub_file(location) if is_hub_address(location) else open_stored(location)


def open_archive(input: Input) -> zipfile.ZipFile:
    return _archive(input.location, input.stamp.partition("#")[0], os.getpid())


@lru_cache(maxsize=1)
def _archive(location: str, stamp: str, process: int) -> zipfile.ZipFile:
    """Kept open, since an archive may list a million members. A forked process must not share its position."""
    return open_zip(open_location(location), location)


@contextmanager
def open_content(input: Input) -> Iterator[tuple[IO[bytes], list[str]]]:
    """Yield the decompressed bytes, and the compressions undone."""
    if input.member is None:
        stored, outer = open_location(input.location), []
    else:
        archive = open_archive(input)
        stored, outer = open_zip_member(archive, archive.infolist()[input.member], input.name), ["zip"]
    with stored, decompressed(stored, input.name, input.size, in_archive=bool(outer)) as (content, layers):
        yield content, outer + layers


@contextmanager
def open_seekable(input: Input) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        if input.compression is None:
            yield stack.enter_context(open_location(input.location))
            return
        copy = stack.enter_context(tempfile.TemporaryFile())
        with open_content(input) as (content, _):
            shutil.copyfileobj(content, copy)
        copy.seek(0)
        yield copy


def text_blocks(piece: Piece) -> Iterator[str]:
    """The piece's text. Byte-order marks go wherever they are, as concatenated files have them in the middle."""
    line = piece.first_line
    try:
        for block in decode_blocks(_byte_blocks(piece), piece.input.encoding or "utf-8"):
            if piece.input.compression:
                line += block.count("\n")
            yield block.replace("\ufeff", "")
    except UnreadableError as error:
        if piece.input.compression:
            raise error.at_line(line) from error
        raise


def _byte_blocks(piece: Piece) -> Iterator[bytes]:
    input = piece.input
    if input.compression:
        with open_content(input) as (content, _):
            # One step at a time, so that all the text before any damage is counted into its line number.
            yield from iter(lambda: content.read1(BLOCK_BYTES), b"")  # type: ignore[attr-defined]
        return
    left = (input.size if piece.end is None else piece.end) - piece.start
    with open_location(input.location) as stream:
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
