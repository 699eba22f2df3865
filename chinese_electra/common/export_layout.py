"""What a model's folder holds, and where an export keeps the model to fine-tune or continue."""

from pathlib import Path

EXPORTED_ENCODERS = ("discriminator", "model")
CONFIG_FILES = ("config.json", "bert_config.json")
"""The second is Google's name, which Chinese-BERT-wwm's PyTorch downloads keep."""
FINETUNE_DEFAULTS_FILE = "finetune_defaults.yaml"
"""It is no part of a model's fingerprint: a result's key holds the settings that were used, wherever they came from."""


def find_config(folder: Path) -> Path | None:
    return next((folder / name for name in CONFIG_FILES if (folder / name).is_file()), None)
