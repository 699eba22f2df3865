"""Detect compression from a file's first bytes, and decompress it. A damaged file is an error, never a short read."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

from chinese_electra.common.errors import UserError

MAX_EXPANSION = 500
"""Chinese text shrinks about 3 times, and very repetitive exports about 100 times."""
EXPANSION_ALLOWANCE = 64 << 20
"""Any file may unpack to this many bytes, whatever its ratio."""
MAX_LAYERS = 3

_SIGNATURES = {
    "gz": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK\x03\x04|PK\x05\x06",
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_BUFFER_BYTES = 1 << 16
# The first member of an .xlsx, .ods or .docx file. Such a zip is a document, and is not unpacked.
_OFFICE_PACKAGE = re.compile(
    rb"PK\x03\x04.{26}(\[Content_Types\]\.xml|mimetype|(content|meta|styles|settings)\.xml"
    rb"|(_rels|docProps|xl|word|ppt|customXml|META-INF|Configurations2|Thumbnails)/)",
    re.DOTALL,
)


class UnreadableError(UserError):
    """A file that cannot be read to its end. A caller that counts lines adds the line with `at_line`."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name}: {self.problem}"

    def at_line(self, line: int) -> UserError:
        return UserError(f"{self.name}, line {line}: {self.problem}")


def is_office_package(head: bytes) -> bool:
    return bool(_OFFICE_PACKAGE.match(head))


def compression_of(head: bytes) -> str | None:
    if is_office_package(head):
        return None
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head)), None)


def is_clutter(member: str) -> bool:
    """Whether a name inside a folder or an archive is one that systems and editors leave behind."""
    parts = PurePosixPath(member).parts
    hidden = any(part.startswith((".", "~$")) and part != ".." for part in parts)
    return hidden or any(part.lower() in ("__macosx", "__pycache__", "thumbs.db", "desktop.ini") for part in parts)


def check_expansion(name: str, stored_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(EXPANSION_ALLOWANCE, MAX_EXPANSION * stored_bytes):
        problem = f"it unpacks to over {MAX_EXPANSION} times its size. If that is expected, store it uncompressed."
        raise UnreadableError(name, problem)


def open_zip(stream: IO[bytes], name: str) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(stream)
    except (*_DAMAGE, ValueError, NotImplementedError) as error:
        raise UnreadableError(name, f"the zip archive is cut short or damaged ({error}). Fetch it again.") from error


def zip_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [member for member in archive.infolist() if not member.is_dir() and not is_clutter(member.filename)]


def open_zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> IO[bytes]:
    if member.flag_bits & 1:
        raise UnreadableError(name, "the zip archive has a password. Unpack it first.")
    check_expansion(name, member.compress_size, member.file_size)
    try:
        return archive.open(member)
    except (*_DAMAGE, ValueError, RuntimeError) as error:
        raise UnreadableError(name, f"cannot be unpacked ({error}). Unpack it with another program.") from error


@contextmanager
def decompressed(
    stream: IO[bytes], name: str, stored_bytes: int, *, in_archive: bool = False
) -> Iterator[tuple[IO[bytes], list[str]]]:
    """Yield the content of `stream` and the compressions that were undone, outermost first."""
    layers: list[str] = []
    with ExitStack() as stack:
        outermost = stream
        source: _Guarded | None
        source = _Guarded(stream, name, stored_bytes)
        content = io.BufferedReader(source, _BUFFER_BYTES)
        while kind := compression_of(content.peek(64)[:64]):
            if len(layers) == MAX_LAYERS:
                raise UnreadableError(name, f"compressed more than {MAX_LAYERS} times over. Unpack it first.")
            if kind == "zip":
                if layers or in_archive or not outermost.seekable():
                    raise UnreadableError(name, "a zip archive inside another archive. Unpack the outer one first.")
                stream = _only_member(stack.enter_context(open_zip(outermost, name)), name)
                source = None  # zipfile reads the archive itself
            else:
                stream = _open_compressed(kind, content)
            layers.append(kind)
            content = io.BufferedReader(
                _Guarded(stack.enter_context(stream), name, stored_bytes, source), _BUFFER_BYTES
            )
        yield content, layers


def _open_compressed(kind: str, stream: IO[bytes]) -> Any:
    if kind == "gz":
        return gzip.open(stream)
    if kind != "zstd":
        return io.BufferedReader(_Streams(stream, bz2.BZ2Decompressor if kind == "bz2" else lzma.LZMADecompressor))
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.open(stream, options={zstd.DecompressionParameter.window_log_max: 31})  # `--long=31` is common


def _only_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    members = zip_members(archive)
    if len(members) != 1:
        raise UnreadableError(name, f"the zip archive holds {len(members)} files, and one is needed. Unpack it first.")
    return open_zip_member(archive, members[0], name)


class _Guarded(io.RawIOBase):
    """Turns each library's own error into one kind, and stops a decompression bomb.

    Output is compared with what `source` has supplied so far, so that a large bomb is stopped as early as a small one.
    """

    def __init__(self, stream: IO[bytes], name: str, stored_bytes: int, source: "_Guarded | None" = None) -> None:
        # On an error, `read` would discard the good bytes that it had already unpacked.
        self._read = getattr(stream, "read1", stream.read)
        self._name, self._stored_bytes, self._source = name, stored_bytes, source
        self.supplied = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._read(len(buffer))
        except Exception as error:
            if not isinstance(error, _DAMAGE) and type(error).__name__ != "ZstdError":  # imported only where needed
                raise
            problem = f"the file is cut short or damaged ({error}). Fetch it again, or leave it out."
            raise UnreadableError(self._name, problem) from error
        self.supplied += len(data)
        # A pipe's size is given as 0.
        stored = self._source.supplied if self._source else self._stored_bytes or self.supplied
        check_expansion(self._name, stored, self.supplied)
        buffer[: len(data)] = data
        return len(data)


class _Streams(io.RawIOBase):
    """Concatenated bz2 or xz streams, as in Wikipedia's dumps.

    `bz2.open` and `lzma.open` take a later stream with a damaged start for the end of the file, without an error.
    """

    def __init__(self, stream: IO[bytes], new_frame: Callable[[], Any]) -> None:
        self._stream, self._new_frame, self._frame = stream, new_frame, new_frame()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            data = b""
            if self._frame.eof:
                data = self._frame.unused_data.lstrip(b"\0")  # padding
                while not data:
                    if not (data := self._stream.read(_BUFFER_BYTES)):
                        return 0
                    data = data.lstrip(b"\0")
                self._frame = self._new_frame()
            elif self._frame.needs_input and not (data := self._stream.read(_BUFFER_BYTES)):
                raise EOFError("it ends before the end-of-stream marker")
            if output := self._frame.decompress(data, len(buffer)):
                buffer[: len(output)] = output
                return len(output)
