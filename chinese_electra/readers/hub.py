"""The files of a hub data set: `OWNER/NAME[@REVISION][:CONFIG[:SPLIT]]`, or `hf://datasets/OWNER/NAME/PATTERN`.

Only listing them uses the hub's API, whose quota is small. A worker needs nothing but range requests.
"""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.hub_reach import require_hub
from chinese_electra.common.retries import with_retries
from chinese_electra.readers.compression import is_clutter
from chinese_electra.readers.inputs import Input

HUB_PREFIX = "hf://"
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
    with _hub_errors(spec):
        from huggingface_hub import HfFileSystem

        root = f"datasets/{repository}@{_current_commit(repository, revision)}"
        files, path = HfFileSystem(), f"{root}/{pattern or ''}".rstrip("/")
        with_retries(lambda: files.resolve_path(root))  # `glob` would take a refusal for an empty folder
        search: Any = files.glob if glob.has_magic(path) else files.find
        found = with_retries(lambda: search(path, detail=True))
        if not found and files.isfile(path):
            found = {path: files.info(path)}
    return [
        _hub_file(HUB_PREFIX + name, found[name])
        for name in sorted(found, key=lambda name: name.split("/"))
        if found[name]["type"] == "file" and not is_clutter(name.removeprefix(root))
    ]


def list_split(spec: str) -> list[Input]:
    """`datasets` says which files make up the split. They are then read like any others."""
    repository, revision, config, split = _NAME.fullmatch(spec).groups()  # type: ignore[union-attr]
    split = split or "train"
    with _hub_errors(spec):
        from huggingface_hub import HfFileSystem

        commit, files = _current_commit(repository, revision), HfFileSystem()
        splits = with_retries(lambda: _data_files(repository, commit, config or None))
        require_choice(f"split of {repository}", split, [str(name) for name in splits])
        return with_retries(lambda: [_hub_file(location, files.info(location)) for location in splits[split]])


def open_hub_file(location: str, size: int, request_bytes: int) -> IO[bytes]:
    from fsspec.spec import AbstractBufferedFile
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

    repository, commit, path = _ADDRESS.fullmatch(location).groups()  # type: ignore[union-attr]
    url = hf_hub_url(repository, path, repo_type="dataset", revision=commit)

    class RangeFile(AbstractBufferedFile):
        """`HfFileSystem.open` would look up the repository and list the folder, in every worker."""

        def _fetch_range(self, start: int, end: int) -> bytes:
            headers = {**build_hf_headers(), "Range": f"bytes={start}-{end - 1}"}
            with _hub_errors(location):
                response = http_backoff(
                    "GET",
                    url,
                    headers=headers,
                    timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
                    max_retries=8,
                    max_wait_time=60,
                )
                hf_raise_for_status(response)
            return response.content if response.status_code == 206 else response.content[start:end]

    return RangeFile(None, location, size=size, block_size=request_bytes, cache_type="readahead")


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    """The hub's libraries raise errors of many unrelated kinds, their HTTP client's among them."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        status = next(filter(None, map(_status_of, (error, error.__cause__))), None)
        if status in (401, 403, 404):
            raise UserError(
                f"{name}: no such local path, and the hub refuses or lacks it (HTTP {status}). Check the name; "
                "for a private or gated data set, accept its terms and run `hf auth login`."
            ) from error
        if status == 429:
            raise UserError(
                f"{name}: the hub goes on limiting this address's requests (HTTP 429). Run `hf auth login` for a "
                "larger quota, or use fewer workers, and run the command again."
            ) from error
        raise UserError(
            f"{name} could not be read from the hub ({cause}). If a local path was meant, check it; otherwise check "
            "the name and the network (HF_ENDPOINT selects a mirror), and run the command again."
        ) from error


def _status_of(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _current_commit(repository: str, revision: str | None) -> str:
    """Every worker reads this one commit, whatever is pushed during the run."""
    from huggingface_hub import HfApi

    require_hub(repository, "If a local path was meant, check it.")
    info = with_retries(lambda: HfApi().dataset_info(repository, revision=revision, timeout=30, expand=["sha"]))
    return str(info.sha)


def _hub_file(location: str, details: dict[str, Any]) -> Input:
    """The stamp is the file's own hash, so that a new commit to the data set's card changes nothing."""
    name = re.sub(r"@[0-9a-f]{40}/", "/", location, count=1)
    return Input(name=name, size=details["size"], stamp=str(details["blob_id"]), format="", location=location)


def _data_files(repository: str, commit: str, config: str | None) -> Any:
    import datasets

    try:
        return datasets.load_dataset_builder(repository, config, revision=commit).config.data_files
    except RuntimeError as error:
        if "scripts are no longer supported" not in str(error):
            raise
        raise UserError(
            f"{repository} has only a loading script, which `datasets` no longer runs. Name its Parquet or JSON files "
            f"by pattern instead, as in 'hf://datasets/{repository}/FOLDER/*.jsonl.gz'."
        ) from error
    except ValueError as error:
        if "config" not in str(error).lower():
            raise
        cause = " ".join(str(error).partition("Example of usage")[0].split())[:500]
        raise UserError(f"{repository}: {cause} Choose one as in {repository}:CONFIG.") from error
