"""Word starts from an LTP model, perceptron ("legacy") or neural. Commercial use of LTP needs its makers' licence."""

import json
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import ModelRepository
from chinese_electra.common.machine import require_extra
from chinese_electra.common.resolver import resolve_name

DEFAULT_MODEL = "LTP/legacy"
# The neural models take 510 tokens, and a Hangul syllable can make three.
_LONGEST_SENTENCE = 160
_SENTENCES_PER_BATCH = 64
# LTP drops white space and may join the words on either side, so sentences are split at it.
_SENTENCE = re.compile(rf"[^\s。！？；]{{1,{_LONGEST_SENTENCE}}}[。！？；]?")
_REMEDY = "Give --ltp-model the folder of an LTP model, or use another --segmenter."

Cut = Callable[[list[str]], list[list[str]]]


def find_ltp_model(name: str | Path | None) -> Path:
    require_extra("ltp", "--segmenter ltp")
    found = resolve_name(name or DEFAULT_MODEL)
    folder = found if isinstance(found, Path) else _download(found)
    if not folder.is_dir():
        raise UserError(f"--ltp-model {name}: no such folder. {_REMEDY}")
    _read_config(folder)
    return folder.absolute()


class LtpSegmenter:
    def __init__(self, folder: Path) -> None:
        self.fallbacks = 0
        config = _read_config(folder)
        try:
            self._cut = _load_neural(folder) if config["nerual"] else _load_perceptron(folder / config["tasks"]["cws"])
        except Exception as error:
            raise UserError(f"{folder}: LTP cannot load this model ({error}). {_REMEDY}") from error

    def word_starts(self, text: str) -> NDArray[np.bool_]:
        starts = np.ones(len(text), np.bool_)
        sentences = list(_SENTENCE.finditer(text))
        for first in range(0, len(sentences), _SENTENCES_PER_BATCH):
            batch = sentences[first : first + _SENTENCES_PER_BATCH]
            for sentence, words in zip(batch, self._cut([match[0] for match in batch]), strict=True):
                if "".join(words) != sentence[0]:
                    self.fallbacks += 1
                    continue
                offset = sentence.start()
                for word in words:
                    if len(word) > 1:
                        starts[offset + 1 : offset + len(word)] = False
                    offset += len(word)
        return starts


def _read_config(folder: Path, needs_weights: bool = True) -> dict[str, Any]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        is_neural = config["nerual"]  # LTP's own spelling
        if is_neural or (folder / config["tasks"]["cws"]).is_file() or not needs_weights:
            return config
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise UserError(f"{folder} holds no LTP segmenter: its config.json is missing or names none. {_REMEDY}")


def _download(repository: ModelRepository) -> Path:
    """LTP's own download no longer works with the hub's client."""
    if cached := repository.cached_file("config.json"):
        with suppress(UserError):  # an interrupted download may have left only the config
            if not _read_config(cached.parent)["nerual"] or any(cached.parent.glob("*.bin")):
                return cached.parent
    config = _read_config(repository.download_folder(["config.json"], _REMEDY), needs_weights=False)
    # A perceptron's tagger and entity model are files of their own, and most of the repository.
    return repository.download_folder(None if config["nerual"] else [config["tasks"]["cws"]], _REMEDY)


def _load_perceptron(path: Path) -> Cut:
    # Not through the `ltp` package, which imports torch and loads the tagger and the entity model too.
    from ltp_extension.perceptron import CWSModel

    model = CWSModel.load(str(path))
    return lambda sentences: model.batch_predict(sentences, parallelism=False)


def _load_neural(folder: Path) -> Cut:
    from ltp import LTP

    with redirect_stdout(sys.stderr):
        model = LTP(str(folder))
    model.tokenizer.batch_encode_plus = model.tokenizer.__call__  # gone in transformers 5
    tokenize = model.tokenizer.tokenize

    def cut(sentences: list[str]) -> list[list[str]]:
        usable = [sentence for sentence in sentences if tokenize(sentence)]  # it fails on one without tokens
        words = dict(zip(usable, model.pipeline(usable, tasks=["cws"]).cws, strict=True)) if usable else {}
        return [words.get(sentence, [sentence]) for sentence in sentences]

    return cut
