"""The fine-tuning settings that a checkpoint carries for itself, in finetune_defaults.yaml."""

from dataclasses import asdict, dataclass, field
from typing import Any

from chinese_electra.common.export_layout import FINETUNE_DEFAULTS_FILE
from chinese_electra.common.schema import build, override
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable


@dataclass(frozen=True, kw_only=True)
class CheckpointDefaults:
    """Settings for every task, and over those, settings for one form of task."""

    search: str | None = None
    """Names the search that chose them. A suite that gives this name uses them, and takes no model without it."""
    all: dict[str, Any] = field(default_factory=dict)
    single_texts: dict[str, Any] = field(default_factory=dict)
    pairs: dict[str, Any] = field(default_factory=dict)
    ner: dict[str, Any] = field(default_factory=dict)
    mrc: dict[str, Any] = field(default_factory=dict)
    choice: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for form, values in asdict(self).items():
            if form != "search":
                override(FinetuneSettings(), values, form)

    def table(self, kind: Kind, examples: list[Any]) -> SettingsTable:
        form = kind.name
        if form == "classification":
            form = "pairs" if any(example.pair is not None for example in examples) else "single_texts"
        return {"all": self.all | getattr(self, form)}


NO_DEFAULTS = CheckpointDefaults()


def load_defaults(source: str) -> CheckpointDefaults:
    from chinese_electra.model.stock_files import read_finetune_defaults  # which imports torch

    return build(CheckpointDefaults, read_finetune_defaults(source), f"{source}/{FINETUNE_DEFAULTS_FILE}")
