"""Fine-tuning settings, and their defaults by model family and size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.schema import override

SIZES = ("tiny", "small", "base", "large")
_SHORTEST_SEQUENCE = 16
_MOST_EPOCHS = 10_000
_FEWEST_DEEP_LAYERS = 12
SettingsTable = Mapping[str, Mapping[str, Any]]
"""Settings under `all`, under a size such as `tiny`, and under a family and size such as `bert-base`.

Those under `deep-small` and the like are for a model of 12 layers or more that was pretrained or continued here.
"""


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings:
    """A result's key leaves out the settings that are at these defaults, so adding a setting changes no key.

    A default here must therefore never change: a new one goes into `MODEL_DEFAULTS`, or into a kind's or task's table.
    """

    epochs: float = 3.0
    fewest_steps: int = 0
    """A small file gets more epochs, up to 20, to reach this many updates. Giving `epochs` turns it off."""
    batch_size: int = 32
    """Sequences in one update, over all processes."""
    fewest_steps_to_group: int = 100
    """A shorter run draws its batches at random, and not by length."""
    micro_batch_tokens: int = 4096
    """Most tokens in one forward pass. It bounds memory and leaves the update as it is."""
    gpu_micro_batch_tokens: int | None = None
    """The same on a GPU. None takes up to 32,768 as the card has room, unless `micro_batch_tokens` was changed."""
    cudnn_attention: bool = False
    """cuDNN plans anew for each batch shape, and may round attention's dropout probability to sixteenths."""
    learning_rate: float = 3e-5
    head_learning_rate: float | None = None
    """For the weights that are initialised at random. None means `learning_rate`."""
    token_learning_rate: float | None = None
    """For the word embeddings. None treats them as the lowest layer."""
    layer_decay: float = 1.0
    warmup_share: float = 0.1
    weight_decay: float = 0.01
    bias_correction: bool = True
    """Adam's. Google's BERT code has none, so over a few hundred updates its learning rates act as several times
    their size, and one that was published with it must be used that way."""
    dropout: float | None = None
    """None keeps the model's own."""
    unshare_layers: bool = False
    """Each depth of an ALBERT gets its own copy of the shared layer."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    lower_case: bool | None = None
    """None lower-cases if the tokenizer does, or if its vocabulary has no capitals."""
    max_length: int = 512
    """Tokens in a sequence, special ones included."""
    long_texts: Literal["cut", "windows"] = "cut"
    """Whether a text is classified by its first window, as in published results, or by its most confident."""
    window_overlap: float = 0.125
    """The share of a window that the next one repeats."""
    constrain_tags: bool = True
    """Decode the likeliest well-formed tag sequence. False takes each token's best tag, as a stock pipeline does."""
    max_question_tokens: int = 64
    max_answer_tokens: int = 64
    """Twice ELECTRA's 30, since a Chinese token is one character: 6% of CMRC's dev answers are longer than 30."""
    empty_windows: int | None = None
    """Windows without the answer to train on, for each question. None keeps them all."""
    nested_entities: bool = False
    """Train on entities that overlap, with joint tags. False keeps only the first and longest of them."""
    fewest_labels: int = 0
    """In multi-label classification, the likeliest labels are given even below the threshold, up to this many."""
    class_weights: str = "none"
    """`balanced` (inverse frequency), `sqrt` (its square root), or weights by label, as in `欺诈=5,正常=1`."""
    tune_thresholds: bool = False
    """Hold out a fifth of the training examples, and choose the decision thresholds with the best F1 on them."""
    teacher_weight: float = 0.7
    """With a teacher, the share of the loss that comes from its outputs. The rest comes from the labels."""
    teacher_temperature: float = 2.0

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "micro_batch_tokens", "learning_rate", "head_learning_rate"):
            self._require(name, lambda value: value > 0, "above 0")
        for name in ("token_learning_rate", "max_question_tokens", "max_answer_tokens"):
            self._require(name, lambda value: value > 0, "above 0")
        for name in ("fewest_steps_to_group", "gpu_micro_batch_tokens", "teacher_temperature"):
            self._require(name, lambda value: value > 0, "above 0")
        for name in ("weight_decay", "empty_windows", "fewest_steps", "fewest_labels"):
            self._require(name, lambda value: value >= 0, "0 or more")
        for name in ("warmup_share", "dropout", "window_overlap"):
            self._require(name, lambda value: 0 <= value < 1, "at least 0 and below 1")
        self._require("epochs", lambda value: value <= _MOST_EPOCHS, f"at most {_MOST_EPOCHS:,}")
        for name in ("layer_decay", "teacher_weight"):
            self._require(name, lambda value: 0 < value <= 1, "above 0 and at most 1")
        self._require("max_length", lambda value: value >= _SHORTEST_SEQUENCE, f"{_SHORTEST_SEQUENCE} or more")

    def _require(self, name: str, holds: Any, expected: str) -> None:
        value = getattr(self, name)
        if value is not None and not holds(value):
            raise UserError(f"{name} should be {expected}; found {value}.")


_DEFAULTS = {field.name: field.default for field in fields(FinetuneSettings)}


def settings_from(values: Mapping[str, Any], origin: str | Path = "--set") -> FinetuneSettings:
    """Check values from a file, a flag or a stored record. `null` stands for the setting's default."""
    given = {name: _DEFAULTS.get(name) if value in (None, "null") else value for name, value in values.items()}
    return override(FinetuneSettings(), given, str(origin))


def non_default(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of resolved or stored settings, those that are not at their defaults."""
    return {name: value for name, value in settings.items() if value not in (None, _DEFAULTS.get(name))}


# ELECTRA's are Chinese-ELECTRA's; the other base and large learning rates are those of
# Chinese-BERT-wwm. Tiny models of every family share one entry, so that comparing them gives each the same effort.
MODEL_DEFAULTS: SettingsTable = {
    "tiny": {"learning_rate": 1e-3, "head_learning_rate": 5e-3, "batch_size": 16, "dropout": 0.0},
    "small": {"learning_rate": 1e-4},
    "base": {"learning_rate": 3e-5},
    "large": {"learning_rate": 2e-5},
    "electra-small": {"learning_rate": 3e-4, "layer_decay": 0.8, "bias_correction": False},
    "electra-base": {"learning_rate": 1e-4, "layer_decay": 0.8, "bias_correction": False},
    "electra-large": {"learning_rate": 5e-5, "layer_decay": 0.9, "bias_correction": False},
}
# These override the above for a model that was pretrained here. benchmarks/experiments/finetune_search.py chose them.
PRETRAINED_HERE_DEFAULTS: SettingsTable = {
    "small": {"learning_rate": 2e-4, "layer_decay": 1.0, "bias_correction": True, "batch_size": 16, "dropout": 0.0},
}


def raised_head_learning_rates(up_to_small: float) -> SettingsTable:
    """For a head with many labels. At the encoder's learning rate, it learns only the common ones in a short run.

    Larger models get the cpu suite's learning rate. Without bias correction, each would act as several times its size.
    """
    by_size = {"tiny": up_to_small, "small": up_to_small, "base": 1e-3, "large": 1e-3}
    return {size: {"head_learning_rate": value, "bias_correction": True} for size, value in by_size.items()}


@dataclass(frozen=True)
class ModelTraits:
    """What the defaults depend on."""

    family: str
    hidden_size: int
    positions: int | None
    """The longest sequence that the model can take at all."""
    longest_sequence: int | None
    """The longest sequence that it was pretrained on, where that is recorded."""
    layers: int | None = None

    @property
    def pretrained_here(self) -> bool:
        """Only this project's checkpoints record their longest sequence."""
        return self.longest_sequence is not None

    @property
    def size(self) -> str:
        """By hidden size. A base model cut to three layers, as RBT3 is, needs a small model's learning rate."""
        size = SIZES[sum(self.hidden_size > widest for widest in (128, 512, 768))]
        return "small" if size == "base" and self.layers and self.layers <= 3 else size

    @property
    def groups(self) -> tuple[str, ...]:
        """The entries of a table of settings that apply, the weakest first."""
        is_deep = self.pretrained_here and (self.layers or 0) >= _FEWEST_DEEP_LAYERS
        return "all", self.size, f"{self.family}-{self.size}", *([f"deep-{self.size}"] if is_deep else [])


def check_settings_table(table: SettingsTable, origin: str) -> None:
    for group, values in table.items():
        require_choice("group of settings", group.rpartition("-")[2], ("all", *SIZES))
        settings_from(values, f"{origin}.{group}")


def resolve_settings(
    traits: ModelTraits, tables: Sequence[SettingsTable], changes: Mapping[str, Any]
) -> FinetuneSettings:
    """Each overrides the one before: the model's defaults, `tables` (the kind's, the task's), the user's `changes`."""
    values: dict[str, Any] = {}
    for table in (MODEL_DEFAULTS, PRETRAINED_HERE_DEFAULTS if traits.pretrained_here else {}, *tables):
        for group in traits.groups:
            values |= table.get(group, {})
    if "epochs" in changes:
        values.pop("fewest_steps", None)
    wanted = settings_from(values, "The task's settings").max_length
    longest = min(limit for limit in (wanted, traits.longest_sequence, traits.positions) if limit)
    settings = settings_from(
        {**values, "max_length": max(longest, _SHORTEST_SEQUENCE), **changes}, "Fine-tuning settings"
    )
    if traits.positions and settings.max_length > traits.positions:
        raise UserError(
            f"max_length is {settings.max_length}, but the model has only {traits.positions} positions. Lower it."
        )
    return settings
