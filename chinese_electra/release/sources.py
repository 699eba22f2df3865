"""What can be exported, and how each is written: a run's checkpoint, a fine-tuned model, or an earlier export."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from chinese_electra.bench.run_checkpoint import RunCheckpoint
from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.resolver import locate_model
from chinese_electra.finetuning import loading
from chinese_electra.finetuning.model_folder import FINETUNED, read_finished
from chinese_electra.model.networks import Discriminator, MaskedLanguageModel
from chinese_electra.model.stock import auto_class
from chinese_electra.pretraining.run_folder import METRICS_FILE, RUN_RECORD, read_metrics
from chinese_electra.release.card import EXPORT_RECORD, model_files, shareable_finetuning, shareable_run
from chinese_electra.release.verify import SAMPLE_TEXTS, ExpectedOutputs, random_inputs, verify_folders


class ExportSource(ABC):
    def __init__(self, origin: Mapping[str, Any], folders: list[str], history: Mapping[str, Any], fp16: bool) -> None:
        """`origin` identifies the weights, so that an export is never overwritten by another model's."""
        self.record = {**history, "origin": {**origin, "fp16": True} if fp16 else origin, "folders": folders}
        self._fp16 = fp16

    @torch.no_grad()
    def write(self, folders: Mapping[str, Path]) -> None:
        """Fill these empty folders, and verify them."""
        expected = {}
        for name, folder in folders.items():
            try:
                expected[folder] = self._write(name, folder)
                if self._fp16:
                    _convert_to_fp16(folder)
            except safetensors.SafetensorError as error:  # it wraps the operating system's errors
                raise UserError(f"{folder.parent} could not be written ({error}). Check the free space.") from error
        if expected:
            verify_folders(expected, self._fp16)

    @abstractmethod
    def _write(self, name: str, folder: Path) -> ExpectedOutputs: ...


def open_source(folder: Path, step: int | None, fp16: bool) -> ExportSource:
    if EXPORT_RECORD.exists(folder.parent) and (folder / "config.json").is_file() and not FINETUNED.exists(folder):
        raise UserError(f"{folder} is one part of an export. Give the whole: {folder.parent}")
    if RUN_RECORD.exists(folder) or not (FINETUNED.exists(folder) or EXPORT_RECORD.exists(folder)):
        return _Run(folder, step, fp16)
    if step is not None:
        raise UserError(f"--step chooses among a pretraining run's checkpoints, and {folder} is no run. Leave it out.")
    if FINETUNED.exists(folder):
        history = {"finetuning": shareable_finetuning(read_finished(folder))}
        return _StockFolders({"model": folder}, {"fingerprint": locate_model(folder)[1]}, history, fp16)

    record = EXPORT_RECORD.read(folder)
    if not (record.get("folders") and "origin" in record and record.keys() & {"run", "finetuning"}):
        raise UserError(f"{folder / EXPORT_RECORD.file_name} is damaged. Restore it, or export the run again.")
    kept = ["progress", "finetuning", "licence"]
    if not fp16 or "fp16" in record["origin"]:  # otherwise rounding changes the weights that these were made from
        kept += ["scores", "onnx"]
    history = {key: record[key] for key in kept if key in record}
    if "run" in record:
        history["run"] = shareable_run(record["run"])
    parts = {name: folder / name for name in ("discriminator", "generator", "model") if name in record["folders"]}
    return _StockFolders(parts, record["origin"], history, fp16)


class _Run(ExportSource):
    def __init__(self, run: Path, step: int | None, fp16: bool) -> None:
        self._run = RunCheckpoint(run, step)
        checkpoint, steps = self._run.checkpoint, self._run.settings.steps
        if step is None and checkpoint.step < steps:
            logger.warning(f"{run} is unfinished. Exporting step {checkpoint.step:,} of {steps:,}.")
        lines = read_metrics(run) if (run / METRICS_FILE).exists() else []
        progress: dict[str, Any] = next((line for line in reversed(lines) if line["step"] == checkpoint.step), {})
        origin = {"step": checkpoint.step, "weights_sha256": checkpoint.weights_sha256}
        history = {"run": shareable_run(self._run.record), "progress": progress}
        super().__init__(origin, list(self._run.networks), history, fp16)

    def _write(self, name: str, folder: Path) -> ExpectedOutputs:
        expected = self._own_outputs(self._run.networks[name])
        self._run.save(name, folder)
        return expected

    def _own_outputs(self, network: Any) -> ExpectedOutputs:
        """From the network and tokenizer that were used in pretraining."""
        tokenizer, special = self._run.vocabulary.plain_tokenizer(), self._run.vocabulary.special
        token_ids = [[special.cls, *tokenizer.encode(text).ids, special.sep] for text in SAMPLE_TEXTS]
        inputs = random_inputs(len(self._run.vocabulary), 2, min(self._run.settings.embeddings.positions, 48))
        ids, token_types = inputs["input_ids"], inputs["token_type_ids"]
        if isinstance(network, Discriminator):
            stock_class, logits = auto_class(network), network(ids, token_types)
        elif isinstance(network, MaskedLanguageModel):
            all_positions = torch.arange(ids.shape[1]).expand_as(ids)
            stock_class, logits = auto_class(network), network.logits(network(ids, token_types, all_positions))
        else:  # it was pretrained as a stock model
            stock_class, logits = type(network).__name__, network(**inputs).logits
        return ExpectedOutputs(stock_class, token_ids, inputs, logits)


class _StockFolders(ExportSource):
    def __init__(
        self, folders: Mapping[str, Path], origin: Mapping[str, Any], history: Mapping[str, Any], fp16: bool
    ) -> None:
        super().__init__(origin, list(folders), history, fp16)
        self._folders = folders

    def _write(self, name: str, folder: Path) -> ExpectedOutputs:
        """The files are copied byte for byte, so that they keep the fingerprint under which results are stored."""
        source = self._folders[name]
        model = loading.load_as_saved(source)
        tokenizer = loading.load_tokenizer(str(source), model.config)
        for path in model_files(source):
            shutil.copyfile(path, folder / path.name)
        if (source / "onnx").is_dir() and "onnx" in self.record:
            shutil.copytree(source / "onnx", folder / "onnx")
        if "finetuning" in self.record:  # `predict` reads it
            FINETUNED.write(folder, self.record["finetuning"])
        inputs = random_inputs(len(tokenizer), 2, 16, model, tokenizer)
        token_ids = tokenizer(list(SAMPLE_TEXTS))["input_ids"]
        return ExpectedOutputs(type(model).__name__, token_ids, inputs, model(**inputs)[0])


def _convert_to_fp16(folder: Path) -> None:
    """config.json still says float32, so that the stock classes load weights that can be trained."""
    for path in folder.glob("*.safetensors"):
        weights = safetensors.torch.load(path.read_bytes())
        halved = {name: weight.half() if weight.is_floating_point() else weight for name, weight in weights.items()}
        if overflowed := [name for name, weight in halved.items() if not weight.isfinite().all()]:
            raise UserError(f"{overflowed[0]} has values that fp16 cannot hold. Leave out --fp16.")
        path.write_bytes(safetensors.torch.save(halved, {"format": "pt"}))
