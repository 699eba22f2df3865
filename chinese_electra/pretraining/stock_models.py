"""Read the weights of a stock ELECTRA or BERT, from a folder or the hub."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from chinese_electra.common.errors import UserError
from chinese_electra.common.resolver import find_model
from chinese_electra.model.encoder import LAYER_NORM_EPS, EmbeddingConfig, EncoderConfig
from chinese_electra.model.stock import FAMILIES, configs_of


@dataclass(frozen=True)
class StockModel:
    name: str
    family: str
    embedding_config: EmbeddingConfig
    encoder_config: EncoderConfig
    weights: dict[str, Tensor]
    """Only the weights that were in its files, not newly initialised ones."""
    longest_sequence: int
    """A model that records none is taken to have been pretrained on all its positions."""
    finetune_defaults: dict[str, Any]
    cleared_of: list[str]
    """The keys of the evaluation sets that its corpus is known to have been cleared of."""
    teacher: str | None
    """The model that it is known to have been distilled from."""


def read_stock_model(name: str, auto_class: str) -> StockModel:
    from chinese_electra.model import stock_files  # a run from scratch does not import Transformers

    source = find_model(name)
    config = _supported(stock_files.load_config(source), name)
    model, report = stock_files.load_weights(source, auto_class, config)
    missing = set(report["missing_keys"])
    if body := sorted(key for key in missing if key.startswith(f"{config.model_type}.") and ".pooler." not in key):
        raise UserError(f"{name} lacks weights of its encoder, such as {body[0]}. Check its files.")
    weights = {key: weight for key, weight in model.state_dict().items() if key not in missing}
    longest_sequence = stock_files.recorded_longest_sequence(config) or config.max_position_embeddings
    defaults = stock_files.read_finetune_defaults(source)
    pretraining = getattr(config, "pretraining", None) or {}
    history = pretraining.get("cleared_of", []), pretraining.get("teacher")
    return StockModel(name, config.model_type, *configs_of(config), weights, longest_sequence, defaults, *history)


def read_stock_config(name: str) -> Any:
    from chinese_electra.model import stock_files

    return _supported(stock_files.load_config(find_model(name)), name)


def _supported(config: Any, name: str) -> Any:
    """Refuse a model that computes anything other than our encoder does."""
    if config.model_type not in FAMILIES:
        raise UserError(f"{name} is of the family '{config.model_type}'. Give an ELECTRA or a BERT.")
    ours = {
        "hidden_act": "gelu",
        "layer_norm_eps": LAYER_NORM_EPS,
        "position_embedding_type": "absolute",
        "is_decoder": False,
    }
    for key, expected in ours.items():
        if (found := getattr(config, key, expected)) != expected:
            raise UserError(f"{name} has {key} = {found}; only the standard {expected} is supported.")
    return config
