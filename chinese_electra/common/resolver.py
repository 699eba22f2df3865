"""Decide whether a model's name is a local path or a hub repository, and find its files. Imports no torch."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import MODELSCOPE_PREFIX, ModelRepository, ModelScopeRepository, repository_named
from chinese_electra.common.paths import model_path
from chinese_electra.common.storage import file_sha256

EXPORTED_ENCODERS = ("discriminator", "model")
"""The subfolders in which an export keeps the model to fine-tune or continue."""
CONFIG_FILES = ("config.json", "bert_config.json")
"""The second is Google's name, which Chinese-BERT-wwm's PyTorch downloads keep."""
FINETUNE_DEFAULTS_FILE = "finetune_defaults.yaml"
"""Not part of a model's fingerprint: a result's key holds the settings that were used, wherever they came from."""
LOCAL_MODEL = "a local model"
"""Stands for a path in files that may be published."""
_FINGERPRINTED_SUFFIXES = (".json", ".safetensors", ".bin", ".txt", ".model")
_REPOSITORY_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?(?<!\.txt)(?<!\.json)", re.ASCII)


def resolve_name(name: str | Path) -> Path | ModelRepository:
    """A path that exists wins. One that is missing and could not be a repository is returned too, for the error."""
    path = model_path(name)
    is_hub_name = isinstance(name, str) and _REPOSITORY_NAME.fullmatch(name)
    if (is_hub_name or str(name).startswith(MODELSCOPE_PREFIX)) and not path.exists():
        return repository_named(str(name))
    return path


def is_on_hub(model: str | Path) -> bool:
    """For a model that has just been loaded: whether its name is public, unlike a local path."""
    return not isinstance(resolve_name(model), Path)


def find_model(model: str | Path) -> str:
    """What `from_pretrained` should be given for a model's folder, an export or a hub name."""
    found = resolve_name(model)
    if not isinstance(found, Path):
        return found.pretrained_source()[0]
    if not found.exists():
        raise UserError(f"{model}: no such folder. Check the path.")
    if not find_config(folder := _encoder_folder(found)):
        raise UserError(
            f"{found} is not a model folder (config.json is missing). If it is a pretraining run, `export` it first."
        )
    return str(folder)


def locate_model(model: str | Path) -> tuple[str, str]:
    """What `find_model` returns, and a fingerprint of the model: a hash of its files, or its Hugging Face commit."""
    found = resolve_name(model)
    if not isinstance(found, Path | ModelScopeRepository):
        return found.pretrained_source()
    source, digest = find_model(model), hashlib.sha256()
    for path in sorted(Path(source).iterdir()):
        if path.suffix in _FINGERPRINTED_SUFFIXES and path.is_file():
            digest.update(bytes.fromhex(file_sha256(path)))
    return source, digest.hexdigest()[:16]


def local_folder(model: str | Path, extra_files: Sequence[str] = ()) -> Path:
    """For a command that needs a folder: the path itself, or a download from ModelScope with any of `extra_files`."""
    found = resolve_name(Path(model))
    if isinstance(found, Path):
        return found
    found.pretrained_source()
    return found.download_folder(list(extra_files), "Or give a folder.")


def find_pair(name: str) -> tuple[str, str | None]:
    """The names of the main model and of its generator, if it has one. On the hub, the generator may not exist."""
    found = resolve_name(name)
    if not isinstance(found, Path):
        return name, generator_name_for(name)
    if not found.exists():
        return name, None
    main = _encoder_folder(found)
    generator = main.parent / generator_name_for(main.name)
    return str(main), str(generator) if "discriminator" in main.name and generator.is_dir() else None


def generator_name_for(discriminator: str) -> str:
    """The name of a discriminator's generator: as published pairs are named, or else as `--push` names it."""
    owner, slash, name = discriminator.rpartition("/")
    before, found, after = name.rpartition("discriminator")
    return owner + slash + (f"{before}generator{after}" if found else f"{name}-generator")


def find_config(folder: Path) -> Path | None:
    return next((folder / name for name in CONFIG_FILES if (folder / name).is_file()), None)


def _encoder_folder(folder: Path) -> Path:
    return next(filter(find_config, (folder, *(folder / name for name in EXPORTED_ENCODERS))), folder)
