"""Load any encoder through the `Auto*` classes, and save it so that they load it again."""

import copy
import shutil
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open

from chinese_electra.common.errors import UserError
from chinese_electra.common.quiet import quiet_transformers
from chinese_electra.common.storage import flush_to_disk, write_text
from chinese_electra.tasks.settings import ModelTraits

_DROPOUT_KEYS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout_prob", "dropout")
# These number their positions from just after the padding id.
_OFFSET_POSITION_FAMILIES = ("roberta", "xlm-roberta", "camembert", "mpnet")
_EMPTY_VOCABULARY = 10


@contextmanager
def _loading(source: str, what: str) -> Iterator[None]:
    try:
        with quiet_transformers():
            yield
    except (OSError, ValueError, ImportError, EOFError, RuntimeError, SafetensorError, UnpicklingError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"{source}: cannot load its {what} ({reason}). Restore it, or use another model.") from error


def load_config(source: str) -> Any:
    """Some Chinese checkpoints name no family, or call a BERT a RoBERTa. The names of their weights tell."""
    with _loading(source, "config.json"):
        stated, _ = transformers.PreTrainedConfig.get_config_dict(source)
        if stated.get("model_type") in (None, "roberta") and (family := _family_of_weights(source)):
            return transformers.CONFIG_MAPPING[family].from_dict(stated | {"model_type": family, "pad_token_id": 0})
        return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)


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


def model_traits(config: Any) -> ModelTraits:
    positions = getattr(config, "max_position_embeddings", -1)
    if config.model_type in _OFFSET_POSITION_FAMILIES:
        positions -= config.pad_token_id + 1
    longest_row = (getattr(config, "pretraining", None) or {}).get("longest_row")
    return ModelTraits(config.model_type, config.hidden_size, positions if positions > 0 else None, longest_row)


def load_tokenizer(source: str, config: Any, lower_case: bool | None = None) -> Any:
    def load(loader: Any, **options: Any) -> Any:
        return loader.from_pretrained(source, split_special_tokens=True, trust_remote_code=False, **options)

    with _loading(source, "tokenizer"):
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


def load_with_new_head(
    source: str, config: Any, auto_class: str, labels: Sequence[str], dropout: float | None
) -> tuple[Any, set[str]]:
    """Return the model and the names of its head's parameters: all that are no part of the pretrained encoder."""
    had_these_labels = list(config.id2label.values()) == list(labels)
    config = copy.deepcopy(config)
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = None
    for key in _DROPOUT_KEYS:
        if dropout is not None and hasattr(config, key):
            setattr(config, key, dropout)
    with _loading(source, "weights"):
        model, report = getattr(transformers, auto_class).from_pretrained(
            source, config=config, dtype="float32", ignore_mismatched_sizes=True, output_loading_info=True
        )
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
    with _loading(source, "weights"):
        return transformers.AutoModel.from_pretrained(source, config=config, dtype="float32").eval()


def load_whole(source: str, stock_class: str) -> Any:
    """For a head that is used as it is, and so must not be drawn at random."""
    config = load_config(source)
    with _loading(source, "weights"):
        model, report = getattr(transformers, stock_class).from_pretrained(
            source, config=config, dtype="float32", output_loading_info=True
        )
    if missing := report["missing_keys"]:
        raise UserError(f"{source} is no whole {stock_class}: it lacks {min(missing)}. Use another model.")
    return model.eval()


def load_as_saved(folder: Path) -> Any:
    """In the class that wrote it, heads and all."""
    return load_whole(str(folder), load_config(str(folder)).architectures[0])


def save_model(model: Any, tokenizer: Any, max_length: int, folder: Path) -> None:
    tokenizer.model_max_length = max_length
    with quiet_transformers():
        model.save_pretrained(folder)
    try:
        tokenizer.save_pretrained(folder)
    except Exception as error:  # tokenizers raises the system's errors as plain ones
        raise UserError(f"{folder} could not be written ({error}). Check the free space.") from error
    if isinstance(tokenizer, transformers.BertTokenizer):  # `save_pretrained` does not write it; older tools need it
        vocabulary = tokenizer.get_vocab()
        write_text(folder / "vocab.txt", "".join(f"{token}\n" for token in sorted(vocabulary, key=vocabulary.get)))
    for path in folder.glob("*.safetensors"):  # which that library leaves readable by their owner alone
        shutil.copymode(folder / "config.json", path)
    for path in filter(Path.is_file, folder.iterdir()):  # before any record calls the model finished
        flush_to_disk(path)
