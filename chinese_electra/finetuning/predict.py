"""Run a fine-tuned model over a file of any length."""

import re
from collections.abc import Iterator
from copy import deepcopy
from itertools import tee
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.paths import model_path
from chinese_electra.common.schema import build, override
from chinese_electra.finetuning.model_folder import FINETUNED, ONNX_FILES, OnnxNetwork, read_finished
from chinese_electra.readers.columns import INDEX_NAMES, Columns, fold
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record
from chinese_electra.tasks.kinds import find_kind
from chinese_electra.tasks.kinds.base import Kind, Prediction
from chinese_electra.tasks.settings import settings_from
from chinese_electra.tasks.task_data import open_unlabelled, reshaped
from chinese_electra.tasks.task_file import Reshaping

_ECHOED = ("id", "text", "question")
_KEY_LIKE = re.compile(
    r"(?i:(^|[_ .-])(id|key|no)$|^(uuid|guid|[a-z]id|idx|index)$)|(?<![A-Z])(Id|ID)$|[号號]$|主[键鍵]"
)


def predict(
    model: str | Path,
    file: str | Path,
    *,
    text_column: str | None = None,
    pair_column: str | None = None,
    key_column: str | None = None,
    encoding: str | None = None,
    precision: str = "auto",
    long_texts: str | None = None,
    runtime: str = "torch",
) -> Iterator[dict[str, Any]]:
    """Yield one prediction for each row of `file`, in its order, reading it a piece at a time.

    Args:
        model: A folder written by `finetune`, or its export.
        file: Any format that `finetune` reads, with or without labels, or plain text with one example on each line.
        text_column: The text or passage, by name or by number from 1.
        pair_column: The second text of a pair, or the question.
        key_column: The column to give back with each prediction, where it should not be told by its name.
        encoding: Of `file`, where it should not be detected.
        precision: `auto`, `fp32`, `bf16` or `fp16`.
        long_texts: Whether a long text is classified by all its `windows`, or is `cut`. By default, as it was scored.
        runtime: `torch`, or `onnx` or `onnx-int8` for an export that has that file. Those run on the CPU.

    Yields:
        For classification `text`, `label`, `score` and `truncated`. For NER `text` and `entities`, each with `start`,
        `end` (exclusive), `type` and `text`. For reading comprehension `id`, `question`, `answer`, `start`, `end`
        and `score`. For multiple choice `id`, `question`, `answer`, `choice` (from 0), `score` and `truncated`.
        Offsets count the characters of the original text. A row's key comes back under its column's name. A row with
        no text gets None for its label or answer, and for its score.

    Raises:
        UserError: The model or the file cannot be used. A fault deep in the file is raised when it is reached.
    """
    folder = model_path(model)
    folder = folder / "model" if FINETUNED.exists(folder / "model") and not FINETUNED.exists(folder) else folder
    record, origin = read_finished(folder), folder / FINETUNED.file_name
    onnx_file = _onnx_file(folder, runtime, precision)
    kind = find_kind(record["kind"])
    settings = settings_from(record["settings"], origin)
    settings = override(settings, {"long_texts": long_texts or settings.long_texts}, "--long-texts")
    trained_on = build(Columns, record["columns"], origin)
    data, columns = open_unlabelled(file, kind, trained_on, Columns(text_column, pair_column), encoding)
    reshaping = build(Reshaping, record["reshaping"], origin)
    key_column = _find_key(data, key_column, columns)
    records, to_read = tee(data)
    filled = data.narrowed_to(record for record in to_read if not record.is_blank)
    examples = kind.read(data.narrowed_to(reshaped(filled, reshaping, columns)), columns)

    # Imported late, so that a mistake in a file or flag is reported without waiting for torch.
    import torch

    from chinese_electra.finetuning import loading
    from chinese_electra.finetuning.runner import ModelRunner
    from chinese_electra.model.devices import default_device, resolve_precision
    from chinese_electra.tasks.features import FeatureEncoder

    if onnx_file:
        device, precision = torch.device("cpu"), "fp32"
        network = OnnxNetwork(onnx_file, loading.load_config(str(folder)))
    else:
        device = default_device()
        network = loading.load_whole(str(folder), kind.auto_class).to(device)
    settings = override(settings, {"precision": resolve_precision(precision, device)})
    feature_encoder = FeatureEncoder(loading.load_tokenizer(str(folder), network.config, settings.lower_case))
    runner = ModelRunner(network, feature_encoder, kind, record["labels"], settings, device)
    answers = (pair for chunk in kind.in_chunks(examples) for pair in zip(chunk, runner.predict(chunk), strict=True))
    return (_key_of(each, key_column) | _next_prediction(kind, each, answers) for each in records)


def _next_prediction(kind: Kind, record: Record, answers: Iterator[tuple[Any, Prediction]]) -> Prediction:
    """A model would give even an empty text its favourite label."""
    if record.is_blank:
        return deepcopy(kind.no_prediction)
    example, prediction = next(answers)
    if kind.has_input(example):
        return prediction
    return prediction | {name: deepcopy(value) for name, value in kind.no_prediction.items() if name not in _ECHOED}


def _find_key(data: DataFile, given: str | None, columns: Columns) -> str | None:
    """Unless one is given: a usual name, or else a name like a key's, or none, over values that all differ."""
    finder = data.finder
    if given:
        return finder.by_name("--key-column", given, ())
    if usual := data.sample[0].key_name:
        return usual
    for name in finder.names:
        is_unnamed_first = name == finder.names[0] == "1"  # as in a table without a header, or pandas' index
        if (_KEY_LIKE.search(name) or fold(name) in INDEX_NAMES or is_unnamed_first) and name not in columns.given():
            values = list(filter(None, finder.values(name)))
            if values and len(set(values)) == len(values):
                return name
    return None


def _key_of(record: Record, column: str | None) -> Prediction:
    return {column: record.as_text(record.fields.get(column), column).strip() or None} if column else {}


def _onnx_file(folder: Path, runtime: str, precision: str) -> Path | None:
    require_choice("runtime", runtime, ("torch", *ONNX_FILES))
    if runtime == "torch":
        return None
    if precision not in ("auto", "fp32"):
        raise UserError(f"--precision {precision} goes with --runtime torch. Leave it out.")
    if not (path := folder / ONNX_FILES[runtime]).is_file():
        flag = runtime.rpartition("-")[2]
        raise UserError(
            f"{path} is missing. Write it with `chinese-electra export MODEL --out DIR --{flag}`, and give DIR."
        )
    return path
