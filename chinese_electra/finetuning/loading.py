"""Load any encoder through the `Auto*` classes, and save it so that they load it again."""

import copy
import shutil
import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
import yaml

from chinese_electra.common.errors import UserError, is_disk_full
from chinese_electra.common.resolver import FINETUNE_DEFAULTS_FILE
from chinese_electra.common.storage import flush_to_disk, write_text
from chinese_electra.model.stock_files import (
    load_config,
    load_part,
    load_weights,
    quiet_transformers,
    recorded_longest_sequence,
)
from chinese_electra.tasks.settings import ModelTraits

_DROPOUT_KEYS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout_prob", "dropout")
# These number their positions from just after the padding id.
_OFFSET_POSITION_FAMILIES = ("roberta", "xlm-roberta", "camembert", "mpnet")
_EMPTY_VOCABULARY = 10


def model_traits(config: Any) -> ModelTraits:
    positions = getattr(config, "max_position_embeddings", -1)
    if config.model_type in _OFFSET_POSITION_FAMILIES:
        positions -= config.pad_token_id + 1
    lengths = positions if positions > 0 else None, recorded_longest_sequence(config)
    return ModelTraits(config.model_type, config.hidden_size, *lengths, config.num_hidden_layers)


def load_tokenizer(source: str, config: Any, lower_case: bool | None = None) -> Any:
    def load(loader: Any, **options: Any) -> Any:
        options |= {"split_special_tokens": True, "trust_remote_code": False}
        return load_part(source, "tokenizer", lambda: loader.from_pretrained(source, **options))

    tokenizer = load(transformers.AutoTokenizer, config=config)
    if len(tokenizer) < _EMPTY_VOCABULARY:  # Chinese ALBERT and its like ship only BERT's vocab.txt
        tokenizer = load(transformers.BertTokenizer)
    if lower_case is None and tokenizer.get_vocab().keys().isdisjoint(string.ascii_uppercase):
        lower_case = True  # bert-base-chinese keeps capitals by default, and has no token for them
    if lower_case is not None and lower_case != lowers_case(tokenizer):
        tokenizer = load(type(tokenizer), do_lower_case=lower_case)
    if not _EMPTY_VOCABULARY <= len(tokenizer) <= config.vocab_size:
        raise UserError(
            f"{source}: the tokenizer has {len(tokenizer):,} tokens and the model {config.vocab_size:,}. "
            "Put the model's own vocab.txt or tokenizer.json beside its weights."
        )
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise UserError(f"{source}: its tokenizer gives no character offsets. Use a model with a tokenizer.json.")
    if lower_case is not None and lower_case != lowers_case(tokenizer):
        raise UserError(f"{source}: its tokenizer's casing cannot be changed. Leave lower_case unset.")
    return tokenizer


def lowers_case(tokenizer: Any) -> bool:
    normalizer = getattr(getattr(tokenizer, "backend_tokenizer", None), "normalizer", None)
    return normalizer is not None and "A" not in normalizer.normalize_str("A")


def has_labels(config: Any, labels: Sequence[str]) -> bool:
    """Whether a model was fine-tuned for these very labels, and so keeps its head."""
    return list(config.id2label.values()) == list(labels)


def load_with_new_head(
    source: str,
    config: Any,
    auto_class: str,
    labels: Sequence[str],
    dropout: float | None,
    problem_type: str | None = None,
) -> tuple[Any, set[str]]:
    """Return the model and the names of its head's parameters: all that are no part of the pretrained encoder."""
    had_these_labels = has_labels(config, labels)
    config = copy.deepcopy(config)
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = problem_type
    for key in _DROPOUT_KEYS:
        if dropout is not None and hasattr(config, key):
            setattr(config, key, dropout)
    model, report = load_weights(source, auto_class, config, ignore_mismatched_sizes=True)
    fresh = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    encoder = model.base_model_prefix + "."
    if lost := sorted(name for name in fresh if name.startswith(encoder) and ".pooler." not in name):
        raise UserError(
            f"{source}: {len(lost)} of the encoder's weights, such as {lost[0]}, are missing or of another shape than "
            "config.json says. Export or download the model again."
        )
    head = {name for name, _ in model.named_parameters() if name in fresh or not name.startswith(encoder)}
    if not had_these_labels:  # a fine-tuned model's head may fit by chance, with other meanings
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.Linear) and f"{name}.weight" in head - fresh:
                torch.nn.init.normal_(module.weight, std=config.initializer_range)
                torch.nn.init.zeros_(module.bias)
    return model, head


def load_encoder(source: str, config: Any) -> Any:
    """Without a head. A pooler that the checkpoint lacks is drawn at random, so use it for costs, not for scores."""
    return load_weights(source, "AutoModel", config)[0].eval()


def load_whole(source: str, stock_class: str) -> Any:
    """For a head that is used as it is, and so must not be drawn at random."""
    model, report = load_weights(source, stock_class, load_config(source))
    if missing := report["missing_keys"]:
        raise UserError(f"{source} is no whole {stock_class}: it lacks {min(missing)}. Use another model.")
    return model.eval()


def load_as_saved(folder: Path) -> Any:
    """In the class that wrote it, heads and all."""
    return load_whole(str(folder), load_config(str(folder)).architectures[0])


def save_model(
    model: Any, tokenizer: Any, max_length: int, folder: Path, finetune_defaults: Mapping[str, Any] | None = None
) -> None:
    if finetune_defaults:
        write_text(folder / FINETUNE_DEFAULTS_FILE, yaml.safe_dump(finetune_defaults, allow_unicode=True))
    tokenizer.model_max_length = max_length
    try:
        with quiet_transformers():
            model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    except Exception as error:  # safetensors and tokenizers raise the system's errors as their own
        reason = "the disk is full" if is_disk_full(error) else error
        raise UserError(f"{folder} could not be written: {reason}. Make room, and run the command again.") from error
    if isinstance(tokenizer, transformers.BertTokenizer):  # `save_pretrained` does not write it; older tools need it
        vocabulary = tokenizer.get_vocab()
        write_text(folder / "vocab.txt", "".join(f"{token}\n" for token in sorted(vocabulary, key=vocabulary.get)))
    for path in folder.glob("*.safetensors"):  # which that library leaves readable by their owner alone
        shutil.copymode(folder / "config.json", path)
    for path in filter(Path.is_file, folder.iterdir()):  # before any record calls the model finished
        flush_to_disk(path)
