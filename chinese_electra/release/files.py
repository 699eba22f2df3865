"""Which files of a folder are the model. Whatever else lies there, such as predictions, is the user's own."""

from pathlib import Path

from chinese_electra.common.export_layout import FINETUNE_DEFAULTS_FILE

_PATTERNS = (
    *("config.json", "model*.safetensors", "model.safetensors.index.json", FINETUNE_DEFAULTS_FILE),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "*.model"),
)


def model_files(folder: Path) -> list[Path]:
    return sorted({path for pattern in _PATTERNS for path in folder.glob(pattern)})
