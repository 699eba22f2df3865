"""Read a stock checkpoint's files, from a folder or the hub, in the same way for every command that takes a model."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers
from safetensors import safe_open

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import with_retries
from chinese_electra.common.resolver import CONFIG_FILES, FINETUNE_DEFAULTS_FILE, find_config
from chinese_electra.common.schema import read_yaml

Loaded = TypeVar("Loaded")
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Transformers reports a new or unused head as a problem. Our callers check the weights that matter instead."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_part(source: str, what: str, load: Callable[[], Loaded]) -> Loaded:
    """Call a Transformers loader: quietly, waiting out a busy hub, and with one message for any failure."""
    try:
        with quiet_transformers(), _without_conversion():
            return load() if Path(source).is_dir() else with_retries(load)
    except UserError:
        raise
    except Exception as error:  # the loaders raise their own errors, pickle's, safetensors' and the HTTP library's
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"{source}: cannot load its {what} ({reason}). Restore it, or use another model.") from error


@contextmanager
def _without_conversion() -> Iterator[None]:
    """For a hub model with only pytorch_model.bin, Transformers would send its name to a conversion service, whatever
    HF_ENDPOINT is, and download the weights again in a thread that keeps the process from ending."""
    was_set = _NO_CONVERSION in os.environ
    os.environ.setdefault(_NO_CONVERSION, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(_NO_CONVERSION, None)


def load_config(source: str) -> Any:
    """Some Chinese checkpoints name no family, or call a BERT a RoBERTa. Their weights' names show which it is."""
    path = find_config(Path(source))

    def load() -> Any:
        stated, _ = transformers.PreTrainedConfig.get_config_dict(str(path or source))
        if stated.get("model_type") in (None, "roberta") and (family := _family_of_weights(source)):
            return transformers.CONFIG_MAPPING[family].from_dict(stated | {"model_type": family, "pad_token_id": 0})
        return transformers.AutoConfig.from_pretrained(str(path or source), trust_remote_code=False)

    return load_part(source, path.name if path else CONFIG_FILES[0], load)


def load_weights(source: str, stock_class: str, config: Any, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The model in fp32, and Transformers' report of the weights that were missing or of another shape."""
    options |= {"config": config, "dtype": "float32", "output_loading_info": True}
    return load_part(source, "weights", lambda: getattr(transformers, stock_class).from_pretrained(source, **options))


def read_finetune_defaults(source: str) -> dict[str, Any]:
    """The fine-tuning settings that a checkpoint carries, as written. Most carry none."""
    path = load_part(source, FINETUNE_DEFAULTS_FILE, lambda: _find_file(source, FINETUNE_DEFAULTS_FILE))
    return read_yaml(Path(path)) if path else {}


def recorded_longest_sequence(config: Any) -> int | None:
    """The longest sequence that one of this project's models, or a model that it continues, was pretrained on."""
    return (getattr(config, "pretraining", None) or {}).get("longest_row")


def _find_file(source: str, name: str) -> str | None:
    return transformers.utils.cached_file(source, name, _raise_exceptions_for_missing_entries=False)


def _family_of_weights(source: str) -> str | None:
    if path := _find_file(source, "model.safetensors"):
        with safe_open(path, "pt") as weights:
            names = list(weights.keys())
    else:
        path = _find_file(source, "pytorch_model.bin")
        names = list(torch.load(path, "meta", weights_only=True)) if path else []
    prefixes = {name.partition(".")[0] for name in names}
    return next((family for family in ("bert", "albert", "electra") if family in prefixes), None)
