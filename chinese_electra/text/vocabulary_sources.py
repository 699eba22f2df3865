"""Read the vocabulary that `--vocab` names: a folder, a file, or a model on the Hugging Face hub."""

import json
import re
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import ModelRepository
from chinese_electra.common.resolver import EXPORTED_ENCODERS, resolve_name
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary

DEFAULT_VOCABULARY = "bert-base-chinese"
_HUB_NAMES = {DEFAULT_VOCABULARY: "google-bert/bert-base-chinese"}
_REMEDY = "Use `--vocab build` to make one from the corpus, or give a folder that holds a vocab.txt."
_MAX_FILE_BYTES = 64 << 20
_FOLDERS = ("", "tokenizer", *EXPORTED_ENCODERS)
"""Where vocab.txt lies in a model folder, in a corpus or run, and in an export."""


def load_vocabulary(name: str | Path) -> Vocabulary:
    path = resolve_name(name)
    if not isinstance(path, Path):
        repository = ModelRepository(_HUB_NAMES[path.name]) if path.name in _HUB_NAMES else path
        path = repository.cached_file("vocab.txt") or repository.download_file("vocab.txt", _REMEDY)
    elif path.is_dir():
        places = (*(path / part / "vocab.txt" for part in _FOLDERS), path / "tokenizer.json")
        path = next((place for place in places if place.is_file()), path)
        if path.is_dir():
            raise UserError(f"{path} holds neither vocab.txt nor tokenizer.json. {_REMEDY}")
    elif not path.is_file():
        raise UserError(f"--vocab {name}: no such file or folder. {_REMEDY}")

    tokens = _read_tokens(path)
    if missing := [token for token in SPECIAL_TOKENS if token not in tokens]:
        raise UserError(f"{path} is not a BERT vocabulary: it lacks {', '.join(missing)}. {_REMEDY}")
    return Vocabulary(tokens, lower_case=not _is_cased(tokens))


def _is_cased(tokens: tuple[str, ...]) -> bool:
    """Judged from the tokens, because bert-base-chinese's settings say "cased" and it has no capitals."""
    return {"A", "E", "T"} <= set(tokens)


def _read_tokens(path: Path) -> tuple[str, ...]:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise UserError(f"{path} is over {_MAX_FILE_BYTES >> 20} MB, too large for a vocabulary. {_REMEDY}")
    data = path.read_bytes()
    try:
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8. Save the vocabulary as UTF-8.") from error
    if path.suffix != ".json":
        # Not splitlines() or strip(): one of bert-base-chinese's tokens is U+2028.
        return tuple(line.rstrip(" \t") for line in re.split(r"\r*\n|\r", text.rstrip("\r\n \t")))
    try:
        model = json.loads(text)["model"]
        if model["type"] == "WordPiece" and sorted(model["vocab"].values()) == list(range(len(model["vocab"]))):
            return tuple(sorted(model["vocab"], key=model["vocab"].get))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise UserError(f"{path} does not describe a WordPiece tokenizer. {_REMEDY}")
