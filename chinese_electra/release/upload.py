"""`export --push`: upload each of an export's folders to a repository of its own, on Hugging Face or ModelScope."""

from collections.abc import Mapping
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import ModelRepository, repository_named
from chinese_electra.common.log import NOTICE, format_bytes, logger
from chinese_electra.common.resolver import generator_name_for
from chinese_electra.finetuning.model_folder import FINETUNED, ONNX_FILES
from chinese_electra.release.card import CARD_FILE, model_files

_EXTRA_FILES = (CARD_FILE, FINETUNED.file_name, *(path.as_posix() for path in ONNX_FILES.values()))


class Upload:
    """The constructor checks the name, the token and the hub, before anything is exported."""

    def __init__(self, name: str, public: bool, dry_run: bool) -> None:
        self._main = repository_named(name)
        self._generator = repository_named(generator_name_for(name))
        self._public, self._dry_run = public, dry_run
        for repository in (self._main, self._generator):
            repository.check_upload_name()
        if not dry_run:
            self._main.check_upload_access()

    def send(self, folders: Mapping[str, Path], licence: str | None) -> None:
        targets = {self._generator if name == "generator" else self._main: folder for name, folder in folders.items()}
        if not self._dry_run:
            for repository in targets:  # all are checked before any is written to
                self._create(repository, licence)
        for repository, folder in targets.items():
            names = [path.name for path in model_files(folder)]
            names += [name for name in _EXTRA_FILES if (folder / name).is_file()]
            size = format_bytes(sum((folder / name).stat().st_size for name in names))
            summary = f"repository {repository.name}, {size}: {', '.join(names)}."
            if self._dry_run:
                logger.info(f"Would upload to the {'public' if self._public else 'private'} {summary}")
                continue
            # An ONNX file left from an earlier upload would hold other weights.
            if deleted := repository.upload(folder, names, delete=set(_EXTRA_FILES).difference(names)):
                logger.info(f"Removed from {repository.name}, since this export lacks them: {', '.join(deleted)}.")
            logger.info(f"Uploaded to the {summary}")

    def _create(self, repository: ModelRepository, licence: str | None) -> None:
        is_private = repository.create(private=not self._public, licence=licence)
        if not (is_private or self._public):
            raise UserError(
                f"{repository.name} exists, and is public. Nothing was uploaded. Add --public, or use another name."
            )
        if is_private and self._public:
            logger.log(NOTICE, f"{repository.name} exists, and stays private. Change that in its settings on the hub.")
