"""Upload an export's folders to the Hugging Face hub, each to a repository of its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub_reach import generator_beside, require_hub
from chinese_electra.common.progress import format_bytes, say
from chinese_electra.common.retries import with_retries
from chinese_electra.finetuning.model_folder import FINETUNED, ONNX_FILES
from chinese_electra.release.card import CARD_FILE, model_files

_EXTRA_FILES = (CARD_FILE, FINETUNED.file_name, *(path.as_posix() for path in ONNX_FILES.values()))
_REMEDIES = {
    401: "The token was refused. Log in again with `hf auth login`.",
    403: "The token may not write there. Use one with write access to that owner.",
    429: "The hub is limiting requests. Run the same command again later.",
}


class Upload:
    """Making one checks the name, the token and the hub, before anything is exported."""

    def __init__(self, repository: str, public: bool, dry_run: bool) -> None:
        from huggingface_hub import get_token
        from huggingface_hub.utils import validate_repo_id

        self._repositories = {"generator": generator_beside(repository)}
        self._main, self._public, self._dry_run = repository, public, dry_run
        try:
            _owner, _name = repository.split("/")
            for each in (repository, self._repositories["generator"]):
                validate_repo_id(each)
            repository.encode("ascii")  # which older clients do not check
        except ValueError:
            raise UserError(
                "--push takes OWNER/NAME, in letters, digits, '-', '_' and '.', as in my-team/electra-small."
            ) from None
        if not dry_run:
            require_hub("--push", "Export without it, and push from a machine that can reach the hub.")
            if get_token() is None:
                raise UserError("--push needs a token that may write. Run `hf auth login`, or set HF_TOKEN.")

    def send(self, folders: Mapping[str, Path]) -> None:
        targets = {self._repositories.get(name, self._main): folder for name, folder in folders.items()}
        if not self._dry_run:
            for repository in targets:  # all are checked before any is written to
                self._create(repository)
        for repository, folder in targets.items():
            names = [path.name for path in model_files(folder)]
            names += [name for name in _EXTRA_FILES if (folder / name).is_file()]
            if not self._dry_run:
                self._commit(repository, folder, names)
            size = format_bytes(sum((folder / name).stat().st_size for name in names))
            outcome = (
                f"Would upload to the {'public' if self._public else 'private'}" if self._dry_run else "Uploaded to the"
            )
            say(f"{outcome} repository {repository}, {size}: {', '.join(names)}.")

    def _create(self, repository: str) -> None:
        from huggingface_hub import HfApi

        with _reporting(repository):
            with_retries(lambda: HfApi().create_repo(repository, private=not self._public, exist_ok=True))
            is_private = with_retries(lambda: HfApi().model_info(repository)).private
        if not (is_private or self._public):
            raise UserError(
                f"{repository} exists, and is public. Nothing was uploaded. Add --public, or use another name."
            )
        if is_private and self._public:
            say(f"{repository} exists, and stays private. Change that in its settings on the hub.")

    def _commit(self, repository: str, folder: Path, names: list[str]) -> None:
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

        def commit() -> set[str]:
            """Each attempt lists the files anew: one that ended in an error may still have been applied."""
            # An ONNX file left from an earlier upload would hold other weights.
            stale = set(HfApi().list_repo_files(repository)).intersection(_EXTRA_FILES).difference(names)
            changes: list[CommitOperationAdd | CommitOperationDelete] = [
                *map(CommitOperationDelete, sorted(stale)),
                *(CommitOperationAdd(name, folder / name) for name in names),
            ]
            HfApi().create_commit(repository, changes, commit_message="Upload the model")
            return stale

        with _reporting(repository):
            stale = with_retries(commit)
        if stale:
            say(f"Removed from {repository}, since this export lacks them: {', '.join(sorted(stale))}.")


@contextmanager
def _reporting(repository: str) -> Iterator[None]:
    """The client's own messages quote addresses, headers and the account, so none is passed on."""
    try:
        yield
    except Exception as error:  # its own types, its HTTP library's, and its storage client's
        status = getattr(getattr(error, "response", None), "status_code", None)
        remedy = _REMEDIES.get(status or 0, "Check the network and --licence, then run the same command again.")
        reason = f"HTTP {status}" if status else type(error).__name__
        raise UserError(f"The upload to {repository} failed ({reason}). The export itself is whole. {remedy}") from None
