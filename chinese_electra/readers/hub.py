"""Name and list the files of a hub data set.

The forms are `OWNER/NAME[@REVISION][:CONFIG[:SPLIT]]` and `hf://datasets/OWNER/NAME/PATTERN`.
"""

import re
from pathlib import Path
from typing import IO, Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import (
    HUB_PREFIX,
    list_dataset_files,
    list_split_files,
    open_dataset_file,
)
from chinese_electra.readers.compression import is_clutter
from chinese_electra.readers.inputs import Input

_ADDRESS = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?(?:/(.*))?")
_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([^:]+))?(?::([^:]*)(?::([\w.-]+))?)?", re.ASCII)
_FILE_ENDING = re.compile(
    r".*\.(txt|jsonl?|[ct]sv|parquet|arrow|xlsx?|ods|xml|dat|wet|gz|bz2|xz|zstd?|zip|ya?ml)", re.IGNORECASE
)


def is_hub_address(spec: str) -> bool:
    return spec.startswith(HUB_PREFIX)


def is_data_set_name(spec: str) -> bool:
    """A mistyped path such as `data/news.txt` has the same shape, and should not be sent to the hub."""
    match = _NAME.fullmatch(spec)
    if not match or match[1] != spec:
        return bool(match)
    return not _FILE_ENDING.fullmatch(spec) and not Path(spec).parent.exists()


def list_by_pattern(spec: str) -> list[Input]:
    address = _ADDRESS.fullmatch(spec)
    if not address:
        raise UserError(f"{spec}: expected hf://datasets/OWNER/NAME/PATTERN, such as .../data/*.parquet.")
    repository, revision, pattern = address.groups()
    found = list_dataset_files(repository, revision, pattern or "", spec)
    return [
        _hub_file(location, found[location])
        for location in sorted(found, key=lambda location: location.split("/"))
        if not is_clutter(_address_parts(location)[2])
    ]


def list_split(spec: str) -> list[Input]:
    """`datasets` says which files make up the split. They are then read like any others."""
    repository, revision, config, split = _NAME.fullmatch(spec).groups()  # type: ignore[union-attr]
    found = list_split_files(repository, revision, config or None, split or "train", spec)
    return [_hub_file(location, details) for location, details in found.items()]


def open_hub_file(location: str, size: int, request_bytes: int) -> IO[bytes]:
    repository, commit, path = _address_parts(location)
    return open_dataset_file(repository, commit, path, size, request_bytes)


def _address_parts(location: str) -> tuple[str, ...]:
    """The repository, commit and path of a listed file."""
    return _ADDRESS.fullmatch(location).groups()  # type: ignore[union-attr]


def _hub_file(location: str, details: dict[str, Any]) -> Input:
    """The stamp is the file's own hash, so that a new commit to the data set's card changes nothing."""
    name = re.sub(r"@[0-9a-f]{40}/", "/", location, count=1)
    return Input(name=name, size=details["size"], stamp=str(details["blob_id"]), format="", location=location)
