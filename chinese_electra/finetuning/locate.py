"""Find a model's files and tell whether they have changed. Imports no torch."""

import hashlib
from pathlib import Path

from chinese_electra.common.digests import file_sha256
from chinese_electra.common.errors import UserError
from chinese_electra.common.hub_reach import could_be_hub_name, model_source
from chinese_electra.common.paths import EXPORTED_ENCODERS, find_config, model_path
from chinese_electra.common.retries import with_retries

_MODEL_FILE_SUFFIXES = (".json", ".safetensors", ".bin", ".txt", ".model")


def locate_model(model: str | Path) -> tuple[str, str]:
    """Return what `from_pretrained` takes, and a fingerprint of the files or the hub's commit."""
    folder = model_path(model)
    if not folder.exists():
        return _on_hub(model)
    for candidate in (folder, *(folder / name for name in EXPORTED_ENCODERS)):
        if find_config(candidate):
            return str(candidate), _fingerprint(candidate)
    raise UserError(
        f"{folder} is not a model folder (config.json is missing). If it is a pretraining run, `export` it first."
    )


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in _MODEL_FILE_SUFFIXES and path.is_file():
            digest.update(bytes.fromhex(file_sha256(path)))
    return digest.hexdigest()[:16]


def _on_hub(model: str | Path) -> tuple[str, str]:
    from huggingface_hub import hf_hub_download

    name = str(model)
    if not could_be_hub_name(model):
        raise UserError(f"{name}: no such folder. Check the path.")
    try:
        source = model_source(name, "If it is meant to be a folder, check the path.")
        if source != name:
            return source, Path(source).name
        return source, Path(with_retries(lambda: hf_hub_download(name, "config.json"))).parent.name
    except UserError:
        raise
    except Exception as error:  # the client raises many unrelated types, its HTTP library's among them
        raise UserError(
            f"'{name}' is not a folder, and no such model could be fetched from the hub ({type(error).__name__}). "
            "Check the name and the network, or give a local folder."
        ) from error
