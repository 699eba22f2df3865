"""Download the splits that are not on disk, from pinned URLs or from the Hugging Face hub."""

import json
import lzma
import os
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from http.client import HTTPException
from pathlib import Path
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import quote as url_quote
from urllib.request import Request, urlopen

from chinese_electra import __version__
from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import require_hub, stream_dataset, with_retries
from chinese_electra.common.log import format_bytes, format_duration, logger, progress
from chinese_electra.common.paths import CACHE_VARIABLE, DATA_VARIABLE, data_folder, download_folder
from chinese_electra.common.storage import atomic_file, file_sha256, flush_to_disk, locked_folder
from chinese_electra.readers.compression import open_zip, open_zip_member, zip_members
from chinese_electra.readers.records import quote
from chinese_electra.tasks.task_data import SplitFiles, download_path, find_file, find_split, hub_copy_path, read_split
from chinese_electra.tasks.task_file import Download, HubCopy, TaskFile, TaskSpec

MAX_BYTES = 1 << 30
"""For one download, and for all that a zip holds."""
MAX_ZIP_MEMBERS = 1000
TIMEOUT_SECONDS = 15.0
"""For a connection, and for each next byte."""
MAX_SECONDS = 1800.0
MAX_HUB_BYTES = 1 << 30
_BLOCK_BYTES = 1 << 16
OFFLINE_VARIABLES = ("CHINESE_ELECTRA_OFFLINE", "HF_HUB_OFFLINE")
_TRUE = {"1", "on", "yes", "true"}  # as the hub's client reads its own switch

Splits = Mapping[str, TaskFile]
"""Splits, each with the task that owns it."""


def absent(splits: Splits, *, verify: bool = False) -> Splits:
    return {split: owner for split, owner in splits.items() if not find_split(owner, split, verify=verify)}


def routes(owner: TaskFile, split: str) -> list[str]:
    """The ways to get a split, in the order tried. A pinned file comes first: it is the same on every machine."""
    spec = owner.spec
    has_urls = spec.paths(split) and all(path in spec.downloads or find_file(owner, path) for path in spec.paths(split))
    return [route for route, is_known in (("url", has_urls), ("hub", split in spec.hub_splits)) if is_known]


def obstacle(splits: Splits) -> str | None:
    """Why these absent splits cannot be downloaded, as far as that is known without trying."""
    if stranded := [split for split, owner in splits.items() if not routes(owner, split)]:
        return f"There is no download for: {', '.join(stranded)}."
    if switch := next((name for name in OFFLINE_VARIABLES if os.environ.get(name, "").lower() in _TRUE), None):
        return f"Downloads are off, as ${switch} is set."
    return None


def fetch(task: TaskFile) -> None:
    """Put all of a task's splits on disk, or raise with the reasons and the remedy."""
    if not (wanted := absent(task.owners(), verify=True)):
        return
    reasons = [reason] if (reason := obstacle(wanted)) else _try_routes(wanted)
    if wanted := absent(wanted, verify=True):
        raise UserError("\n".join([explain_absence(task, wanted), *reasons]))


def _try_routes(wanted: Splits) -> list[str]:
    reasons = []
    try:
        # The processes of one job ask for the same files at once. One downloads, and the others then find them.
        with locked_folder(download_folder(), wait=True):
            for route, get in (("url", _get_by_url), ("hub", _get_from_hub)):
                # One failure ends a route: a host that is out of reach would make each file wait in turn.
                try:
                    for split, owner in wanted.items():
                        if route in routes(owner, split) and not find_split(owner, split, verify=True):
                            get(owner, split)
                except UserError as error:
                    reasons.append(str(error))
    except OSError as error:
        reasons.append(
            f"Downloads cannot be saved in {download_folder()} ({error.strerror or error}). "
            f"${CACHE_VARIABLE} selects another folder."
        )
    return reasons


def _get_by_url(owner: TaskFile, split: str) -> None:
    downloads = owner.spec.downloads
    for relative in owner.spec.paths(split):
        if not find_file(owner, relative, verify=True):
            url = downloads[relative].url
            _announce(owner, relative, url)
            fetch_url(url, {path: download for path, download in downloads.items() if download.url == url})


def _get_from_hub(owner: TaskFile, split: str) -> None:
    _announce(owner, f"the {split} split of {owner.name}", f"the hub's {owner.spec.hub}")
    fetch_from_hub(owner.spec, split)


def _announce(owner: TaskFile, what: str, origin: str) -> None:
    credit = f" Credit: {owner.spec.credit}." if owner.spec.credit else ""
    logger.info(f"Downloading {what} from {origin}\n  Licence: {owner.spec.licence or 'none stated'}.{credit}")


def explain_absence(task: TaskFile, splits: Splits) -> str:
    needed, sources = [], []
    for split, owner in splits.items():
        paths = [path for path in owner.spec.paths(split) if not find_file(owner, path, verify=False)]
        needed += paths or owner.spec.paths(split) or [f"the {split} split of {owner.spec.hub}"]
        sources += [owner.spec.source] if owner.spec.source else []
    message = f"The task {task.name} needs {', '.join(dict.fromkeys(needed))}."
    if any(owner.spec.paths(split) for split, owner in splits.items()):
        root = data_folder()
        place = f"in ${DATA_VARIABLE} ({root})" if root else f"in a folder, and set ${DATA_VARIABLE} to that folder"
        action = f"Get the data from {' and '.join(dict.fromkeys(sources))}, and put it" if sources else "Put it"
        message += f" {action} under those names {place}."
    others = [task.neighbour(name) for name in task.spec.alternatives]
    if present := [other.name for other in others if not absent(other.owners())]:
        message += f" Or choose a related task whose data is here: {', '.join(present)}."
    return message


def fetch_url(url: str, wanted: Mapping[str, Download]) -> None:
    """Fetch `url` once for all the files in `wanted`, which is keyed by their paths in the task.

    They are put in place only once all are complete and have the right SHA-256.
    """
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
    request = Request(url_quote(url, safe="%/:?&=@+,;#[]"), headers={"User-Agent": f"chinese-electra/{__version__}"})
    deadline, size = time.monotonic() + MAX_SECONDS, 0
    try:
        with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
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


def fetch_from_hub(spec: TaskSpec, split: str) -> None:
    """Copy a split into a JSON Lines file, so that later runs need neither the hub nor `datasets`."""
    hub = spec.hub
    assert hub
    origin, target = f"the {hub.splits[split]} split of {hub}", hub_copy_path(hub, split)
    require_hub(origin, "Check the network.")
    with tempfile.TemporaryDirectory(dir=download_folder(), prefix=".") as scratch:
        copy = Path(scratch, target.name)
        with_retries(lambda: _copy_rows(hub, split, origin, copy))
        try:
            read_split(spec, SplitFiles([copy], hub.columns or spec.columns))
        except UserError as error:
            raise UserError(f"The hub's copy was not kept: {str(error).replace(str(copy), origin)}") from None
        flush_to_disk(copy)
        target.parent.mkdir(exist_ok=True)
        copy.replace(target)


def _copy_rows(hub: HubCopy, split: str, origin: str, path: Path) -> None:
    with path.open("wb") as file:
        for row in _rows(hub, split, origin):
            file.write(json.dumps(row, ensure_ascii=False, default=str).encode() + b"\n")
            if file.tell() > MAX_HUB_BYTES:
                raise UserError(f"The hub's {hub} is over the limit of {format_bytes(MAX_HUB_BYTES)} for a split.")


def _rows(hub: HubCopy, split: str, origin: str) -> Iterator[dict[str, Any]]:
    with stream_dataset(hub.repository, hub.revision, hub.config, hub.splits[split], origin) as stream:
        classes = _classes(hub, stream.features or {})
        for batch in stream.iter(1000):
            for name in classes.keys() & batch.keys():
                batch[name] = [_label(value, classes[name], origin) for value in batch[name]]
            yield from (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))


def _classes(hub: HubCopy, features: dict[str, Any]) -> dict[str, list[str]]:
    """The YAML's names for class numbers, else the data set's own."""
    own = {name: getattr(getattr(kind, "feature", kind), "names", None) for name, kind in features.items()}
    for name, declared in hub.classes.items():
        if (names := own.get(name)) and names != declared and sorted(names) == sorted(declared):
            raise UserError(
                f"The hub's {hub} numbers {quote(name)} as {quote(names)}, and the task's hub.classes as "
                f"{quote(declared)}. Correct the order there."
            )
    return {name: names for name, names in own.items() if names} | hub.classes


def _label(value: Any, names: Sequence[str], origin: str) -> Any:
    if isinstance(value, list):
        return [_label(item, names, origin) for item in value]
    if not isinstance(value, int):
        return value
    if value >= len(names):
        raise UserError(f"Found the class number {value} in {origin}, and hub.classes names only {len(names)}.")
    return names[value] if value >= 0 else None  # the hub writes a withheld label as -1
