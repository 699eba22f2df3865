"""Run a fine-tuned model over a file of any length, and yield the predictions or write them beside its columns."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger, progress
from chinese_electra.common.paths import user_path
from chinese_electra.common.storage import PARTIAL_SUFFIX
from chinese_electra.finetuning.predictor import ECHOED_KEYS, Predictor, SavedModel, key_of
from chinese_electra.finetuning.table_files import WRITERS, Row, check_fits_excel, write_table
from chinese_electra.readers.columns import INDEX_NAMES, Columns, fold
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.formats.binary_tables import split_sheet
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.task_data import open_unlabelled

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
    probabilities: bool = False,
    out: str | Path | None = None,
    overwrite: bool = False,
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
        probabilities: Add `probabilities`, which maps every class to its probability.
        out: A .csv, .xlsx, .parquet or .jsonl file, for the columns of `file` with the predictions beside them. It is
            written before the call returns, and nothing is yielded.
        overwrite: Replace `out` if it exists. `file` itself is never replaced.

    Yields:
        For classification `text`, `label`, `score` and `truncated`. For NER `text` and `entities`, each with `start`,
        `end` (exclusive), `type` and `text`. For reading comprehension `id`, `question`, `answer`, `start`, `end`
        and `score`. For multiple choice `id`, `question`, `answer`, `choice` (from 0), `score` and `truncated`.
        Offsets count the characters of the original text. A row's key comes back under its column's name. A row with
        no text gets None for its label or answer, and for its score.

    Raises:
        UserError: The model or the file cannot be used. A fault deep in the file is raised when it is reached.
    """
    saved = SavedModel(model, runtime)
    if probabilities:
        saved.require_probabilities()
    data, columns = open_unlabelled(file, saved.kind, saved.columns, Columns(text_column, pair_column), encoding)
    key_column = _find_key(data, key_column, columns)
    table = None if out is None else _OutputTable(user_path(out), data, saved, overwrite=overwrite)

    # Loaded last, so that a mistake in a file or flag is reported without waiting for torch.
    predictor = Predictor(saved.folder, runtime=runtime, precision=precision, long_texts=long_texts)
    answers = predictor._predict_file(data, columns, probabilities)
    if table is None:
        return (key_of(record, key_column) | prediction for record, prediction in answers)
    table.write((prediction for _, prediction in answers), _class_names(saved, data, columns) if probabilities else [])
    return iter(())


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


def _class_names(model: SavedModel, data: DataFile, columns: Columns) -> list[str]:
    """The keys that `probabilities` may have anywhere in the file."""
    if model.kind.has_named_labels:
        return model.labels
    filled = data.narrowed_to(record for record in data.from_the_start() if not record.is_blank)
    return list(dict.fromkeys(name for each in model.read(filled, columns) for name in model.class_names(each)))


class _OutputTable:
    """The file given to `--out`: every row of the input with its own columns, then the prediction's."""

    def __init__(self, path: Path, data: DataFile, model: SavedModel, *, overwrite: bool) -> None:
        """Read the whole input once, so that its columns are known and a damaged row is met before the model runs."""
        _check_output_path(path, split_sheet(data.path)[0], overwrite=overwrite)
        self._path, self._data, self._suffix = path, data, path.suffix.lower()
        self._keys = [key for key in model.kind.no_prediction if key not in ECHOED_KEYS]
        self._input_columns: dict[str, None] = {}
        self._row_count = 0
        for record in data.as_written():
            self._input_columns |= dict.fromkeys(record.fields)
            self._row_count += 1
            if self._suffix == ".xlsx":
                check_fits_excel(record, self._row_count)

    def write(self, predictions: Iterable[Prediction], classes: list[str]) -> None:
        # The first key is the answer itself, whose own name (`label`, `entities`) is often that of a gold column.
        names = ["prediction", *self._keys[1:], *(f"prob_{name}" for name in classes)]
        added = [self._unused(name) for name in names]

        def rows() -> Iterator[Row]:
            with progress("Predicting", self._row_count) as advance:
                for record, prediction in zip(self._data.as_written(), predictions, strict=True):
                    answer, *details = (prediction[key] for key in self._keys)
                    probs = prediction.get("probabilities") or {}
                    values = [self._as_cell(answer), *details, *map(probs.get, classes)]
                    yield record.fields | dict(zip(added, values, strict=True))
                    advance()

        write_table(self._path, [*self._input_columns, *added], rows())
        logger.info(f"Wrote {self._row_count:,} rows to {self._path}, with the predictions in the column '{added[0]}'.")

    def _unused(self, name: str) -> str:
        """A column of the input is never replaced."""
        return self._unused(f"model_{name}") if name in self._input_columns else name

    def _as_cell(self, answer: Any) -> Any:
        """A spreadsheet gets several labels as `a|b`, which it can filter and `finetune` can read."""
        is_list = isinstance(answer, list) and all(isinstance(each, str) and "|" not in each for each in answer)
        return "|".join(answer) if is_list and self._suffix in (".csv", ".xlsx") else answer


def _check_output_path(out: Path, source: Path, *, overwrite: bool) -> None:
    if out.suffix.lower() not in WRITERS:
        raise UserError(f"--out {out}: its ending chooses the format. Use one of {', '.join(WRITERS)}.")
    if out.is_dir():
        raise UserError(f"--out {out} is a folder. Name a file.")
    if any(path.exists() and path.samefile(source) for path in (out, out.with_name(out.name + PARTIAL_SUFFIX))):
        raise UserError(f"--out {out} would replace the input. Name another file.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} already exists. Name another file, or add --overwrite to replace it.")
