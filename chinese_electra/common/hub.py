"""All access to the hubs: Hugging Face's models and data sets, and ModelScope's models for names that ask for them.

The hubs' libraries are imported on first use, because they are slow to import. They raise errors of many unrelated
types, their HTTP clients' among them, so failures are caught broadly here and turned into `UserError`.
"""

import glob
import io
import json
import os
import re
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.error import HTTPError

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.log import NOTICE, format_duration, logger
from chinese_electra.common.machine import import_extra
from chinese_electra.common.paths import cache_folder
from chinese_electra.common.storage import locked_folder, short_digest, write_json

Result = TypeVar("Result")

HUB_PREFIX = "hf://"
MODELSCOPE_PREFIX = "modelscope:"
OFFLINE_VARIABLE = "CHINESE_ELECTRA_OFFLINE"
MAX_ATTEMPTS = 6
_MAX_RETRY_SECONDS = 660  # two of the hub's rate-limit windows, which last five minutes
_PING_TIMEOUT_SECONDS = 8
_TIMEOUT_REMEMBERED_SECONDS = 60
_recent_timeouts: dict[str, tuple[float, Exception]] = {}
_UPLOAD_REMEDIES: dict[int | None, str] = {
    401: "The token was refused. Log in again with `hf auth login`.",
    403: "The token may not write there. Use one with write access to that owner.",
    429: "The hub is limiting requests. Run the same command again later.",
}
_MODELSCOPE_LOGIN = "`modelscope login`, or set MODELSCOPE_API_TOKEN"


def hub_settings() -> dict[str, Any]:
    """The `endpoint`, whether `offline` mode is on, and whether there is a `token`. It holds no secret."""
    from huggingface_hub import constants, get_token

    endpoint = re.sub(r"(?<=//)[^/]*@", "", constants.ENDPOINT)  # a private mirror's URL may hold a password
    return {"endpoint": endpoint, "offline": constants.HF_HUB_OFFLINE, "token": get_token() is not None}


def require_hub(needed_for: str, remedy: str) -> None:
    """Fail within seconds if the hub is unreachable. Its client would go on retrying for minutes."""
    try:
        _ping()
    except Exception as error:
        settings = hub_settings()
        advice = "HF_HUB_OFFLINE is set." if settings["offline"] else "HF_ENDPOINT selects a mirror."
        raise UserError(
            f"The hub at {settings['endpoint']} cannot be reached ({type(error).__name__}), and it is needed for "
            f"{needed_for}. {remedy} {advice}"
        ) from error


def _ping() -> None:
    """Any response will do. A timeout is remembered, so that a command with many models waits only once."""
    from huggingface_hub import constants, get_session

    started = time.monotonic()
    if (timeout := _recent_timeouts.get(constants.ENDPOINT)) and started < timeout[0]:
        raise timeout[1]
    try:
        get_session().head(constants.ENDPOINT, timeout=_PING_TIMEOUT_SECONDS)
    except Exception as error:
        if (now := time.monotonic()) - started > _PING_TIMEOUT_SECONDS / 2:
            _recent_timeouts[constants.ENDPOINT] = now + _TIMEOUT_REMEMBERED_SECONDS, error
        raise


def with_retries(request: Callable[[], Result], server: str = "The hub") -> Result:
    """Call `request`, which must be safe to repeat, and retry on HTTP 429 or 5xx. Other errors are raised at once."""
    import tenacity
    from huggingface_hub.utils import parse_ratelimit_headers

    def is_busy(error: BaseException) -> bool:
        status, _ = _http_response(error)
        return status is not None and (status == 429 or 500 <= status < 600)

    def wait(state: Any) -> float:
        _, headers = _http_response(state.outcome.exception())
        backoff = tenacity.wait_exponential()(state)
        if (quota := parse_ratelimit_headers(headers)) and not quota.remaining:
            return max(quota.reset_in_seconds, backoff)
        asked = headers.get("Retry-After", "")
        return max(int(asked), backoff) if asked.isdecimal() else backoff

    def announce(state: Any) -> None:
        status, _ = _http_response(state.outcome.exception())
        logger.info(f"{server} answered HTTP {status}. Trying again in {format_duration(state.upcoming_sleep)}.")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_busy),
        wait=wait,
        stop=tenacity.stop_after_attempt(MAX_ATTEMPTS) | tenacity.stop_before_delay(_MAX_RETRY_SECONDS),
        before_sleep=announce,
        reraise=True,
    )(request)


def _http_response(error: BaseException | None) -> tuple[int | None, Mapping[str, str]]:
    """The status and headers of the response behind an error, which libraries often wrap in one of their own."""
    while error is not None:
        is_response = isinstance(error, HTTPError) or hasattr(error, "status_code")
        response: Any = error if is_response else getattr(error, "response", None)
        if status := getattr(response, "status_code", None) or getattr(response, "code", None):
            return status, getattr(response, "headers", {})
        error = error.__cause__
    return None, {}


@dataclass(frozen=True)
class ModelRepository:
    """A model on Hugging Face. The rest of the package downloads and uploads models only through these methods."""

    name: str

    def cached_file(self, file_name: str) -> Path | None:
        """Follows the cache's documented layout: importing the client would add 0.2 s to every start."""
        from huggingface_hub.constants import HF_HUB_CACHE

        folder = Path(HF_HUB_CACHE) / f"models--{self.name.replace('/', '--')}"
        try:
            path = folder / "snapshots" / (folder / "refs" / "main").read_text(encoding="ascii").strip() / file_name
        except (OSError, ValueError):
            return None
        return path if path.is_file() else None

    def download_file(self, file_name: str, remedy: str) -> Path:
        from huggingface_hub import hf_hub_download

        require_hub(f"the {file_name} of {self.name}", f"{remedy} {self._modelscope_remedy}")
        return self._download(lambda: hf_hub_download(self.name, file_name), file_name, remedy)

    def download_folder(self, patterns: list[str] | None, remedy: str) -> Path:
        """Download the files that match `patterns`, or all of them."""
        from huggingface_hub import snapshot_download

        require_hub(f"the model {self.name}", f"{remedy} {self._modelscope_remedy}")
        return self._download(lambda: snapshot_download(self.name, allow_patterns=patterns), "files", remedy)

    def pretrained_source(self) -> tuple[str, str]:
        """What `from_pretrained` should be given, and the commit that it will load."""
        from huggingface_hub import hf_hub_download

        if folder := _offline_copy(self):  # given the name, Transformers would wait for the hub
            return str(folder), folder.name
        config = self._download(lambda: hf_hub_download(self.name, "config.json"), "config.json", "Or give a folder.")
        return self.name, config.parent.name

    def _download(self, request: Callable[[], Any], what: str, remedy: str) -> Path:
        try:
            return Path(with_retries(request))
        except Exception as error:
            raise UserError(
                f"'{self.name}' is not a local folder, and the hub gave no {what} for it ({type(error).__name__}). "
                f"Check the name and the network. {remedy} {self._modelscope_remedy}"
            ) from error

    @property
    def _modelscope_remedy(self) -> str:
        name = self.name if "/" in self.name else f"OWNER/{self.name}"
        return f"If ModelScope has it, give {MODELSCOPE_PREFIX}{name} instead."

    def check_upload_name(self) -> None:
        from huggingface_hub.utils import validate_repo_id

        try:
            _owner, _name = self.name.split("/")
            validate_repo_id(self.name)
            self.name.encode("ascii")  # which older clients do not check
        except ValueError:
            raise UserError(
                "--push takes OWNER/NAME, in letters, digits, '-', '_' and '.', as in my-team/electra-small."
            ) from None

    def check_upload_access(self) -> None:
        remedy = f"Push from a machine that can reach it, or to ModelScope with --push {MODELSCOPE_PREFIX}{self.name}."
        require_hub("--push", remedy)
        if not hub_settings()["token"]:
            raise UserError("--push needs a token that may write. Run `hf auth login`, or set HF_TOKEN.")

    def create(self, private: bool, licence: str | None) -> bool:
        """Create the repository unless it exists. Return whether it is private, which an existing one decides.

        Hugging Face reads the licence from the model card.
        """
        from huggingface_hub import HfApi

        self._write(lambda: HfApi().create_repo(self.name, private=private, exist_ok=True))
        return bool(self._write(lambda: HfApi().model_info(self.name)).private)

    def upload(self, folder: Path, names: Sequence[str], delete: Collection[str]) -> list[str]:
        """In one commit, add the files `names` of `folder` and delete any of `delete`. Return those deleted."""
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

        def commit() -> list[str]:
            # Listed in each attempt, because one that ended in an error may still have been applied.
            stale = sorted(set(HfApi().list_repo_files(self.name)).intersection(delete))
            additions = [CommitOperationAdd(name, folder / name) for name in names]
            changes: list[Any] = [*map(CommitOperationDelete, stale), *additions]
            HfApi().create_commit(self.name, changes, commit_message="Upload the model")
            return stale

        return self._write(commit)

    def _write(self, request: Callable[[], Result]) -> Result:
        """The client's own messages quote URLs, headers and the account, so none is passed on."""
        try:
            return with_retries(request)
        except Exception as error:
            raise _upload_error(self.name, error, _UPLOAD_REMEDIES) from None


def _upload_error(name: str, error: Exception, remedies: Mapping[int | None, str]) -> UserError:
    remedy = remedies.get(_http_response(error)[0], "Check the network and --licence, then run the same command again.")
    return UserError(f"The upload to {name} failed ({_reason(error)}). The export itself is whole. {remedy}")


def _reason(error: Exception) -> str:
    status, _ = _http_response(error)
    return f"HTTP {status}" if status else type(error).__name__


@cache
def _offline_copy(repository: ModelRepository) -> Path | None:
    """None if the hub answers, and otherwise the model's folder in the cache."""
    try:
        require_hub(repository.name, f"If it is meant to be a folder, check the path. {repository._modelscope_remedy}")
    except UserError:
        if not (config := repository.cached_file("config.json")):
            raise
        logger.log(NOTICE, f"The hub is out of reach. Using the cached copy of {repository.name}.")
        return config.parent
    return None


@dataclass(frozen=True)
class ModelScopeRepository(ModelRepository):
    """A model on ModelScope, named `modelscope:OWNER/NAME`. Its client retries by itself, and checks each file's hash.

    Each version of a model gets a folder of its own. The client's cache has one folder for each branch, where files of
    an old version would stay beside new ones, and change under a command that is reading them.
    """

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self._repo_id, re.ASCII):
            raise UserError(
                f"'{self.name}' is not a model on ModelScope. Write {MODELSCOPE_PREFIX}OWNER/NAME, in letters, digits, "
                f"'-', '_' and '.', as in {MODELSCOPE_PREFIX}google-bert/bert-base-chinese."
            )

    @property
    def _repo_id(self) -> str:
        return self.name.removeprefix(MODELSCOPE_PREFIX)

    @property
    def _cache(self) -> Path:
        return cache_folder() / "modelscope" / self._repo_id

    def cached_file(self, file_name: str) -> Path | None:
        """Always None, so that all of a model's files come from one version. Downloads reuse the cache themselves."""
        return None

    def download_file(self, file_name: str, remedy: str) -> Path:
        if file_name not in _modelscope_listing(self)[0]:
            raise UserError(f"{self.name} has no {file_name}. {remedy}")
        return self.download_folder([file_name], remedy) / file_name

    def download_folder(self, patterns: list[str] | None, remedy: str) -> Path:
        hashes, problem = _modelscope_listing(self)
        folder = self._cache / short_digest(hashes)
        wanted = [name for name in hashes if patterns is None or any(fnmatch(name, each) for each in patterns)]
        missing = [name for name in wanted if not (folder / name).is_file()]
        if missing and problem:
            raise UserError(f"{problem}, and the cached copy of {self.name} lacks {missing[0]}. {remedy}")
        if missing:
            logger.info(f"Downloading {', '.join(missing)} of {self.name}.")
            try:
                with _modelscope_api() as api:
                    for name in missing:
                        api.download_file(self._repo_id, "model", name, local_dir=folder, expected_sha256=hashes[name])
            except Exception as error:
                raise UserError(
                    f"{self.name} could not be downloaded ({_reason(error)}). Check the network and the free space in "
                    f"{cache_folder()}, then run the same command again. {remedy}"
                ) from error
        if not problem and hashes != self._cached_listing():
            with locked_folder(self._cache, wait=True):
                write_json(self._cache / "files.json", hashes)
        return folder

    def pretrained_source(self) -> tuple[str, str]:
        """A folder with the config, the tokenizer and one copy of the weights, and its version. Code is left out."""
        names = [name for name in _modelscope_listing(self)[0] if "/" not in name]
        weights = ".safetensors" if any(name.endswith(".safetensors") for name in names) else ".bin"
        if not any(name.endswith(weights) for name in names):
            raise UserError(f"{self.name} holds no PyTorch weights. Choose a model in Transformers' format.")
        wanted = [name for name in names if name.endswith((weights, ".json", ".txt", ".model", ".yaml"))]
        folder = self.download_folder(wanted, "Or give a folder.")
        return str(folder), folder.name

    def _cached_listing(self) -> dict[str, str] | None:
        try:
            return json.loads((self._cache / "files.json").read_bytes())
        except (OSError, ValueError):
            return None

    def check_upload_name(self) -> None:
        """The constructor has done it."""

    def check_upload_access(self) -> None:
        if not _modelscope_client().HubConfig().token:
            raise UserError(f"--push needs a ModelScope token that may write. Run {_MODELSCOPE_LOGIN}.")
        try:
            with _modelscope_api() as api:
                api.repo_exists(self._repo_id, "model")
        except Exception as error:
            raise UserError(_modelscope_refusal(self.name, error)) from None

    def create(self, private: bool, licence: str | None) -> bool:
        client = _modelscope_client()
        with self._writing() as api:
            if not api.repo_exists(self._repo_id, "model"):
                # The client's defaults are public and Apache-2.0.
                visibility = client.Visibility.PRIVATE if private else client.Visibility.PUBLIC
                api.create_repo(self._repo_id, "model", visibility=visibility, license=licence or client.License.OTHER)
            return api.get_repo(self._repo_id, "model").visibility == client.Visibility.PRIVATE

    def upload(self, folder: Path, names: Sequence[str], delete: Collection[str]) -> list[str]:
        """Call `create` first: the client would create a missing repository as a public one."""
        _modelscope_listing.cache_clear()
        with self._writing() as api:
            stale = sorted({file.path for file in api.list_repo_files(self._repo_id, "model")}.intersection(delete))
            if stale:  # first, so that they never lie beside the new weights
                api.delete_files(self._repo_id, "model", stale)
            # With `use_cache`, the client would keep a file of its own in the export.
            options = {"allow_patterns": list(names), "use_cache": False, "commit_message": "Upload the model"}
            api.upload_folder(self._repo_id, "model", folder, **options)
        return stale

    @contextmanager
    def _writing(self) -> Iterator[Any]:
        try:
            with _modelscope_api() as api:
                yield api
        except Exception as error:
            remedies = _UPLOAD_REMEDIES | {401: f"The token was refused. Run {_MODELSCOPE_LOGIN}."}
            raise _upload_error(self.name, error, remedies) from None


def repository_named(name: str) -> ModelRepository:
    """ModelScope is used only for a name with its prefix. It is never a fallback for Hugging Face."""
    if not name.startswith(MODELSCOPE_PREFIX):
        return ModelRepository(name)
    return ModelScopeRepository(MODELSCOPE_PREFIX + name.removeprefix(MODELSCOPE_PREFIX).lstrip("/"))


@cache
def _modelscope_listing(repository: ModelScopeRepository) -> tuple[dict[str, str], str | None]:
    """The SHA-256 of each file, and the reason if that list came from the cache. A command sees a single version."""
    if os.environ.get(OFFLINE_VARIABLE, "").lower() in ("1", "on", "yes", "true"):
        problem = f"{OFFLINE_VARIABLE} is set"
        failure = f"{problem}, and {repository.name} is not in the cache. Unset it, or give a folder."
    else:
        _modelscope_client()  # a missing extra has its own message
        try:
            with _modelscope_api() as api:
                files = api.list_repo_files(repository._repo_id, "model")
            return {file.path: file.sha256 for file in files if not file.is_dir and _is_model_file(file.path)}, None
        except Exception as error:
            problem, failure = "ModelScope is out of reach", _modelscope_refusal(repository.name, error)
            if _http_response(error)[0] in (401, 403, 404):
                raise UserError(failure) from None
    if (hashes := repository._cached_listing()) is None:
        raise UserError(failure)
    logger.log(NOTICE, f"{problem}. Using the cached copy of {repository.name}.")
    return hashes, problem


def _is_model_file(path: str) -> bool:
    """An edit to the card or to ModelScope's own metadata makes no new version. No path may leave the cache."""
    is_inside = not any(part.startswith(".") for part in Path(path).parts) and not Path(path).is_absolute()
    return is_inside and path not in ("README.md", "configuration.json")


def _modelscope_refusal(name: str, error: Exception) -> str:
    if _http_response(error)[0] in (401, 403, 404):
        return (
            f"ModelScope refuses or lacks {name} ({_reason(error)}). Check the name; for a private model, "
            f"run {_MODELSCOPE_LOGIN}."
        )
    return (
        f"ModelScope cannot be reached ({_reason(error)}), and it is needed for {name}. Check the network. "
        "MODELSCOPE_ENDPOINT selects another site."
    )


def _modelscope_client() -> Any:
    # Its log quotes responses and repeats our messages.
    os.environ.setdefault("MODELSCOPE_LOG_LEVEL", "CRITICAL")
    # Otherwise it asks an address that the server names which cloud region this machine is in.
    os.environ.setdefault("MODELSCOPE_DOWNLOAD_INTRA_CLOUD", "false")
    return import_extra("modelscope_hub", "ModelScope")


@contextmanager
def _modelscope_api() -> Iterator[Any]:
    """Its reports are kept out of standard output, and its progress bars are shown only in a terminal."""
    client, discarded = _modelscope_client(), io.StringIO()
    with redirect_stdout(discarded), redirect_stderr(sys.stderr if sys.stderr.isatty() else discarded):
        yield client.HubApi(client.HubConfig())


def list_dataset_files(repository: str, revision: str | None, pattern: str, label: str) -> dict[str, dict[str, Any]]:
    """Map the `hf://` address of each file that matches a glob, or lies under a path, to its `size` and `blob_id`."""
    with _dataset_errors(label):
        from huggingface_hub import HfFileSystem

        root = f"datasets/{repository}@{_dataset_commit(repository, revision)}"
        files, path = HfFileSystem(), f"{root}/{pattern}".rstrip("/")
        with_retries(lambda: files.resolve_path(root))  # `glob` would take a refusal for an empty folder
        search: Any = files.glob if glob.has_magic(path) else files.find
        found = with_retries(lambda: search(path, detail=True))
        if not found and files.isfile(path):
            found = {path: files.info(path)}
    return {HUB_PREFIX + name: details for name, details in found.items() if details["type"] == "file"}


def list_split_files(
    repository: str, revision: str | None, config: str | None, split: str, label: str
) -> dict[str, dict[str, Any]]:
    """As `list_dataset_files`, for the files that `datasets` assigns to a split."""
    with _dataset_errors(label):
        from huggingface_hub import HfFileSystem

        commit, files = _dataset_commit(repository, revision), HfFileSystem()
        splits = with_retries(lambda: _files_by_split(repository, commit, config))
        require_choice(f"split of {repository}", split, [str(name) for name in splits])
        return with_retries(lambda: {address: files.info(address) for address in splits[split]})


def open_dataset_file(repository: str, commit: str, path: str, size: int, request_bytes: int) -> IO[bytes]:
    """Read by range requests alone. `HfFileSystem.open` would spend the API's small quota in every worker."""
    from fsspec.spec import AbstractBufferedFile
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

    address = f"{HUB_PREFIX}datasets/{repository}@{commit}/{path}"
    url, timeout = hf_hub_url(repository, path, repo_type="dataset", revision=commit), constants.HF_HUB_DOWNLOAD_TIMEOUT

    class RangeFile(AbstractBufferedFile):
        def _fetch_range(self, start: int, end: int) -> bytes:
            headers = {**build_hf_headers(), "Range": f"bytes={start}-{end - 1}"}
            with _dataset_errors(address):
                response = http_backoff("GET", url, headers=headers, timeout=timeout, max_retries=8, max_wait_time=60)
                hf_raise_for_status(response)
            return response.content if response.status_code == 206 else response.content[start:end]

    return RangeFile(None, address, size=size, block_size=request_bytes, cache_type="readahead")


@contextmanager
def stream_dataset(repository: str, revision: str | None, config: str | None, split: str, label: str) -> Iterator[Any]:
    """Yield a split as an `IterableDataset`. Iterate inside the block, so that a failed read becomes a `UserError`."""
    try:
        import datasets

        yield datasets.load_dataset(repository, config, revision=revision, split=split, streaming=True)
    except UserError:
        raise
    except ModuleNotFoundError as error:
        raise UserError(f"Reading {label} needs a package that is absent: pip install {error.name}.") from error
    except Exception as error:
        raise UserError(f"The hub did not give {label} ({_first_line(error)!r}).") from error


def _dataset_commit(repository: str, revision: str | None) -> str:
    """Every worker reads this one commit, whatever is pushed during the run."""
    from huggingface_hub import HfApi

    require_hub(repository, "If a local path was meant, check it.")
    info = with_retries(lambda: HfApi().dataset_info(repository, revision=revision, timeout=30, expand=["sha"]))
    return str(info.sha)


def _files_by_split(repository: str, commit: str, config: str | None) -> Any:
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


@contextmanager
def _dataset_errors(label: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        status, _ = _http_response(error)
        if status in (401, 403, 404):
            raise UserError(
                f"{label}: no such local path, and the hub refuses or lacks it (HTTP {status}). Check the name; "
                "for a private or gated data set, accept its terms and run `hf auth login`."
            ) from error
        if status == 429:
            raise UserError(
                f"{label}: the hub goes on limiting this address's requests (HTTP 429). Run `hf auth login` for a "
                "larger quota, or use fewer workers, and run the command again."
            ) from error
        raise UserError(
            f"{label} could not be read from the hub ({_first_line(error)}). If a local path was meant, check it; "
            "otherwise check the name and the network (HF_ENDPOINT selects a mirror), and run the command again."
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
