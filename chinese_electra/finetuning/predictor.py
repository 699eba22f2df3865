"""A fine-tuned model, loaded once, that predicts for strings and records. Only its PyTorch runtime imports torch."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from itertools import groupby, tee
from numbers import Real
from pathlib import Path
from typing import Any, overload

import numpy as np

from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.resolver import local_folder
from chinese_electra.common.schema import build, override
from chinese_electra.finetuning.inference import Runner
from chinese_electra.finetuning.model_folder import FINETUNED, ONNX_FILES, read_finished
from chinese_electra.finetuning.onnx_runner import OnnxRunner, OnnxSession, load_bare_tokenizer
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.features import FeatureEncoder
from chinese_electra.tasks.kinds import find_kind
from chinese_electra.tasks.kinds.base import Kind, Prediction
from chinese_electra.tasks.settings import settings_from
from chinese_electra.tasks.task_data import reshaped
from chinese_electra.tasks.task_file import Reshaping

ECHOED_KEYS = ("id", "text", "text_pair", "question")
"""The keys of a prediction that only repeat its input."""
_PROBABILITY_DIGITS = 6

Item = str | Mapping[str, Any]


class SavedModel:
    """What a fine-tuned model's folder records: enough to check a user's flags and file before the weights load."""

    def __init__(self, model: str | Path, runtime: str) -> None:
        require_choice("runtime", runtime, ("auto", "torch", *ONNX_FILES))
        onnx_file = ONNX_FILES.get("onnx" if runtime == "auto" else runtime)
        folder = local_folder(model, [onnx_file.as_posix()] if onnx_file else [])
        is_export = FINETUNED.exists(folder / "model") and not FINETUNED.exists(folder)
        self.folder = folder / "model" if is_export else folder
        record, origin = read_finished(self.folder), self.folder / FINETUNED.file_name
        self.kind = find_kind(record["kind"])
        self.labels: list[str] = record["labels"]
        self.settings = settings_from(record["settings"], origin)
        self.columns = build(Columns, record["columns"], origin)
        self.reshaping = build(Reshaping, record["reshaping"], origin)

    def require_probabilities(self) -> None:
        if type(self.kind).probabilities is Kind.probabilities:
            raise UserError(
                f"A model of the kind {self.kind.name} has no probability for each class. Leave out --probabilities."
            )

    def class_names(self, example: Any) -> list[str]:
        """The keys of an example's probabilities. A multiple-choice question has its own number of classes."""
        return self.labels if self.kind.has_named_labels else self.kind.labels([example])

    def read(self, file: DataFile, columns: Columns) -> Iterator[Any]:
        """An example for each record of `file`, prepared as the training data was."""
        return self.kind.read(file.narrowed_to(reshaped(file, self.reshaping, columns)), columns)


class Predictor:
    """Load a fine-tuned model once, then call it on strings or records, from any number of threads.

        predictor = Predictor("runs/comments-onnx")
        predictor("房间很干净")                              # one prediction, as `predict` gives it
        predictor(["房间很干净", "隔音太差"])                 # a list of them, which is faster than one at a time
        predictor({"question": "谁来了？", "context": "张三来了"})

    Args:
        model: A folder written by `finetune`, or its export.
        runtime: `torch`, `onnx` or `onnx-int8`. By default `onnx` for an export that has that file, else `torch`.
            The ONNX runtimes import neither torch nor Transformers, and run on the CPU.
        precision: `auto`, `fp32`, `bf16` or `fp16`. The last two need `torch`.
        long_texts: Whether a long text is classified by all its `windows`, or is `cut`. By default, as it was scored.
        text_column: The key of a record's text or passage. By default as in training, else a customary name.
        pair_column: The same for the second text of a pair, or the question.
        threads: The CPU threads of an ONNX runtime. By default $OMP_NUM_THREADS, else one for each core.

    Attributes:
        kind: The kind of task, such as `classification`.
        labels: The names of the model's outputs.
        runtime: The runtime in use.

    Raises:
        UserError: The model or an argument cannot be used.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        runtime: str = "auto",
        precision: str = "auto",
        long_texts: str | None = None,
        text_column: str | None = None,
        pair_column: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._model = saved = SavedModel(model, runtime)
        self._given = Columns(text_column, pair_column)
        saved.settings = override(
            saved.settings, {"long_texts": long_texts or saved.settings.long_texts}, "--long-texts"
        )
        self.kind: str = saved.kind.name
        self.labels: tuple[str, ...] = tuple(saved.labels)
        self.runtime: str = _choose_runtime(saved.folder, runtime, precision, threads)
        self._runner: Runner
        self._lock: AbstractContextManager[Any]
        if self.runtime == "torch":
            # A forward pass sets hooks on the model and global attention flags, so calls take turns.
            self._runner, self._lock = _load_torch(saved, precision), threading.Lock()
        else:
            self._runner, self._lock = _load_onnx(saved, self.runtime, threads), nullcontext()

    @overload
    def __call__(self, inputs: Item, *, probabilities: bool = False) -> Prediction: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, inputs: Iterable[Item], *, probabilities: bool = False) -> list[Prediction]: ...

    def __call__(self, inputs: Any, *, probabilities: bool = False) -> Prediction | list[Prediction]:
        """One prediction for a string or a record. For an iterable or a data frame, a list in the same order.

        With `probabilities`, each also maps every class to its probability. A faulty input raises `UserError`.
        """
        if probabilities:
            self._model.require_probabilities()
        if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable):
            return self([inputs], probabilities=probabilities)[0]  # type: ignore[list-item]
        if hasattr(inputs, "columns"):  # iterating over a data frame would give its column names
            inputs = inputs.to_dict("records")  # type: ignore[attr-defined]
        records = [self._as_record(item, number) for number, item in enumerate(inputs, 1)]
        try:
            examples = list(self._examples(record for record in records if not record.is_blank))
        except UserError as error:  # the readers' remedies name flags, which are arguments here
            raise UserError(re.sub(r"--(text|pair)-column", r"Predictor's \1_column", str(error))) from None
        predictions = self._predict(records, examples, probabilities)
        return [key_of(record, record.key_name) | found for record, found in zip(records, predictions, strict=True)]

    predict = __call__

    def _predict_file(
        self, file: DataFile, columns: Columns, probabilities: bool
    ) -> Iterator[tuple[Record, Prediction]]:
        """For `predict`: each record with its prediction, holding only one chunk of the file at a time."""
        records, to_answer, to_read = tee(file, 3)
        examples = self._model.read(file.narrowed_to(record for record in to_read if not record.is_blank), columns)
        return zip(records, self._predict(to_answer, examples, probabilities), strict=True)

    def _predict(self, records: Iterable[Record], examples: Iterable[Any], probabilities: bool) -> Iterator[Prediction]:
        """A prediction for each of `records`. `examples` are those of the records that are not blank."""
        kind = self._model.kind
        empty = kind.no_prediction | ({"probabilities": None} if probabilities else {})
        answers = (answer for chunk in kind.in_chunks(examples) for answer in self._run(chunk, probabilities))
        for record in records:
            if record.is_blank:
                yield deepcopy(empty)
                continue
            example, prediction = next(answers)
            if not kind.has_input(example):  # the model would give even an empty text its commonest label
                prediction |= {key: deepcopy(value) for key, value in empty.items() if key not in ECHOED_KEYS}
            yield prediction

    def _run(self, examples: list[Any], probabilities: bool) -> Iterator[tuple[Any, Prediction]]:
        runner = self._runner
        with self._lock:
            all_outputs = runner.outputs(examples)
        for example, outputs in zip(examples, all_outputs, strict=True):
            prediction = runner.kind.decode(example, outputs, runner.labels, runner.settings)
            if probabilities and (probs := runner.kind.probabilities(example, outputs)) is not None:
                rounded = [round(prob, _PROBABILITY_DIGITS) for prob in probs.tolist()]
                prediction["probabilities"] = dict(zip(self._model.class_names(example), rounded, strict=True))
            yield example, prediction

    def _as_record(self, item: Any, number: int) -> Record:
        trained_on = self._model.columns
        record = Record(Path("input"), f"item {number}", {})
        if isinstance(item, Mapping):
            for key, value in item.items():
                record.fields[str(key)] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        elif trained_on.pair is not None:
            example = {self._given.text or trained_on.text: "…", self._given.pair or trained_on.pair: "…"}
            raise record.error(f"this model needs a record with keys such as {example}; found {quote(item)}.")
        elif item is None or isinstance(item, str | Real):  # a spreadsheet's column of texts holds the others too
            record.fields[self._given.text or "text"] = item
        else:
            raise record.error(f"expected a string or a record such as {{'text': …}}; found {quote(item)}.")
        return record

    def _examples(self, records: Iterable[Record]) -> Iterator[Any]:
        """Each record's columns are found from that record alone, so they never depend on the rest of its batch."""
        for (_, columns), alike in groupby(records, lambda record: (record.fields.keys(), self._columns_of(record))):
            yield from self._model.read(DataFile.of_records(list(alike), columns), columns)

    def _columns_of(self, record: Record) -> Columns:
        given, trained_on = self._given, self._model.columns
        text, pair = (name if name in record.fields else None for name in (trained_on.text, trained_on.pair))
        file = DataFile.of_records([record], Columns(given.text or text, given.pair or pair))
        return self._model.kind.find_columns(file, labelled=False, paired=trained_on.pair is not None)


def key_of(record: Record, column: str | None) -> Prediction:
    return {column: record.as_text(record.fields.get(column), column).strip() or None} if column else {}


def _choose_runtime(folder: Path, runtime: str, precision: str, threads: int | None) -> str:
    is_full_precision = precision in ("auto", "fp32")
    if runtime == "auto":
        runtime = "onnx" if is_full_precision and (folder / ONNX_FILES["onnx"]).is_file() else "torch"
    if threads is not None:
        require_positive("threads", threads)
    if runtime == "torch":
        if threads is not None:
            raise UserError("threads is for the ONNX runtimes. For PyTorch, call torch.set_num_threads.")
    elif not is_full_precision:
        raise UserError(f"--precision {precision} goes with --runtime torch. Leave it out.")
    elif not (path := folder / ONNX_FILES[runtime]).is_file():
        flag = runtime.rpartition("-")[2]
        raise UserError(
            f"{path} is missing. Write it with `chinese-electra export MODEL --out DIR --{flag}`, and give DIR."
        )
    return runtime


def _load_onnx(model: SavedModel, runtime: str, threads: int | None) -> Runner:
    session = OnnxSession(model.folder / ONNX_FILES[runtime], threads)
    feature_encoder = FeatureEncoder(load_bare_tokenizer(model.folder, session.input_names))
    return OnnxRunner(session, feature_encoder, model.kind, model.labels, model.settings)


def _load_torch(model: SavedModel, precision: str) -> Runner:
    from chinese_electra.finetuning import loading
    from chinese_electra.finetuning.runner import ModelRunner
    from chinese_electra.model.devices import default_device, resolve_precision

    device = default_device()
    settings = override(model.settings, {"precision": resolve_precision(precision, device)})
    network = loading.load_whole(str(model.folder), model.kind.auto_class).to(device)
    feature_encoder = FeatureEncoder(loading.load_tokenizer(str(model.folder), network.config, settings.lower_case))
    return ModelRunner(network, feature_encoder, model.kind, model.labels, settings, device)
