"""Download pinned files. One takes its place only when it is whole and has the right SHA-256."""

import lzma
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from http.client import HTTPException
from pathlib import Path
from typing import IO
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from chinese_electra import __version__
from chinese_electra.common.digests import file_sha256
from chinese_electra.common.errors import UserError
from chinese_electra.common.progress import format_bytes, format_duration, progress
from chinese_electra.common.retries import with_retries
from chinese_electra.common.storage import atomic_file
from chinese_electra.common.task_folders import download_folder
from chinese_electra.readers.compression import open_zip, open_zip_member, zip_members
from chinese_electra.tasks.sources.finding import download_path
from chinese_electra.tasks.sources.spec import Download

MAX_BYTES = 1 << 30
"""For one download, and for all that a zip holds."""
MAX_ZIP_MEMBERS = 1000
PATIENCE_SECONDS = 15.0
"""For a connection, and for each next byte."""
MAX_SECONDS = 1800.0
_BLOCK_BYTES = 1 << 16


def fetch_url(url: str, wanted: Mapping[str, Download]) -> None:
    """Fetch `url` once for all the files in `wanted`, which is keyed by their paths in the task."""
    with tempfile.TemporaryDirectory(dir=download_folder(), prefix=".") as scratch:
        received = Path(scratch, "received")
        with_retries(lambda: _download(url, received), url)
        digest = file_sha256(received)
        candidates = {digest: received}
        if any(download.in_zip for download in wanted.values()):
            candidates |= _unzip(received, url)
        for relative, download in wanted.items():
            if download.sha256 not in candidates:
                found = "no file in it has that" if download.in_zip else f"it has {digest}"
                raise UserError(
                    f"{url} should give {relative} with the SHA-256 {download.sha256}, but {found}. Nothing was kept."
                )
        for relative, download in wanted.items():
            target = download_path(relative, download)
            target.parent.mkdir(exist_ok=True)
            with atomic_file(target) as partial:
                shutil.copyfile(candidates[download.sha256], partial)


def _download(url: str, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(_blocks(url))


def _blocks(url: str) -> Iterator[bytes]:
    request = Request(quote(url, safe="%/:?&=@+,;#[]"), headers={"User-Agent": f"chinese-electra/{__version__}"})
    deadline, size = time.monotonic() + MAX_SECONDS, 0
    try:
        with urlopen(request, timeout=PATIENCE_SECONDS) as response:
            promised = getattr(response, "length", None) or 0
            _require_size(url, promised)
            with progress("Downloading", promised) as advance:
                while block := response.read1(_BLOCK_BYTES):
                    _require_size(url, size := size + len(block))
                    if time.monotonic() > deadline:
                        raise UserError(f"{url} was still arriving after {format_duration(MAX_SECONDS)}.")
                    advance(len(block))
                    yield block
    except HTTPError as error:
        with closing(error):
            raise UserError(f"{url} answered HTTP {error.code}.") from error
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        # The text of an HTTPException is the server's own, and so is not shown.
        shown = cause if isinstance(cause, OSError | str) else type(cause).__name__
        raise UserError(f"{url} could not be fetched ({shown}). HTTPS_PROXY selects a proxy.") from error
    if size < promised:
        raise UserError(f"{url} broke off after {size:,} of {promised:,} bytes.")


def _unzip(path: Path, url: str) -> dict[str, Path]:
    """Members by their checksums. They are written under numbers, so no name in the zip reaches the disk."""
    unpacked = {}
    with path.open("rb") as stream, open_zip(stream, url) as archive:
        members = zip_members(archive)
        if len(members) > MAX_ZIP_MEMBERS:
            raise UserError(f"{url} holds {len(members):,} files, and the limit is {MAX_ZIP_MEMBERS:,}.")
        _require_size(url, sum(member.file_size for member in members))
        for number, member in enumerate(members):
            target = path.with_name(str(number))
            with target.open("wb") as file:
                _copy_member(archive, member, url, file)
            unpacked[file_sha256(target)] = target
    return unpacked


def _copy_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, url: str, file: IO[bytes]) -> None:
    try:
        with open_zip_member(archive, member, url) as source:
            shutil.copyfileobj(source, file)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        raise UserError(f"{url} is a damaged zip archive. Nothing was kept.") from error


def _require_size(url: str, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{url} is over the limit of {format_bytes(MAX_BYTES)} for a task's download.")
