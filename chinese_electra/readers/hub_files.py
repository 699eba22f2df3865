"""Files of a hub data set, read directly by pattern: `hf://datasets/OWNER/NAME[@REVISION]/PATTERN`."""

import glob
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub_reach import require_hub
from chinese_electra.readers.compression import is_clutter
from chinese_electra.readers.inputs import Input

HUB_PREFIX = "hf://"
_ADDRESS = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?(?:/(.*))?")
_REQUEST_BYTES = 16 << 20


def is_hub_address(spec: str) -> bool:
    return spec.startswith(HUB_PREFIX)


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    """The hub's libraries raise errors of many unrelated kinds, their HTTP client's among them."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise UserError(
                f"{name}: no such local path, and the hub refuses or lacks it (HTTP {status}). Check the name; "
                "for a private or gated data set, accept its terms and run `hf auth login`."
            ) from error
        raise UserError(
            f"{name} could not be read from the hub ({cause}). If a local path was meant, check it; otherwise check "
            "the name and the network (HF_ENDPOINT selects a mirror), and run the command again."
        ) from error


def current_commit(repository: str, revision: str | None) -> str:
    """Every worker reads this one commit, whatever is pushed during the run."""
    from huggingface_hub import HfApi

    require_hub(repository, "If a local path was meant, check it.")
    return str(HfApi().dataset_info(repository, revision=revision, timeout=30, expand=["sha"]).sha)


def list_hub_files(spec: str) -> list[Input]:
    address = _ADDRESS.fullmatch(spec)
    if not address:
        raise UserError(f"{spec}: expected hf://datasets/OWNER/NAME/PATTERN, such as .../data/*.parquet.")
    repository, revision, pattern = address.groups()
    with hub_errors(spec):
        from huggingface_hub import HfFileSystem

        root = f"datasets/{repository}@{current_commit(repository, revision)}"
        files, path = HfFileSystem(), f"{root}/{pattern or ''}".rstrip("/")
        found: Any = files.glob(path, detail=True) if glob.has_magic(path) else files.find(path, detail=True)
        if not found and files.isfile(path):
            found = {path: files.info(path)}
    return [
        hub_file(HUB_PREFIX + name, found[name])
        for name in sorted(found, key=lambda name: name.split("/"))
        if found[name]["type"] == "file" and not is_clutter(name.removeprefix(root))
    ]


def hub_file(location: str, details: dict[str, Any]) -> Input:
    """The stamp is the file's own hash, so that a new commit to the data set's card changes nothing."""
    name = re.sub(r"@[0-9a-f]{40}/", "/", location, count=1)
    return Input(name=name, size=details["size"], stamp=str(details["blob_id"]), format="", location=location)


def open_hub_file(location: str) -> IO[bytes]:
    return io.BufferedReader(_HubFile(location))


class _HubFile(io.RawIOBase):
    """Reads by range requests, which the hub's client retries. Small at first, as detection needs only the start."""

    def __init__(self, location: str) -> None:
        self._location, self._request_bytes = location, 1 << 17
        self._position, self._held, self._held_from = 0, b"", 0
        with hub_errors(location):
            from huggingface_hub import HfFileSystem

            self._file = HfFileSystem().open(location, "rb", cache_type="none")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._file.size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not 0 <= self._position - self._held_from < len(self._held):
            with hub_errors(self._location):
                self._file.seek(self._position)
                self._held, self._held_from = self._file.read(self._request_bytes), self._position
            self._request_bytes = min(2 * self._request_bytes, _REQUEST_BYTES)
        start = self._position - self._held_from
        data = self._held[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
