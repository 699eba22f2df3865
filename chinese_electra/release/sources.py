"""What can be exported: a run's checkpoint, a fine-tuned model, or an earlier export."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.resolver import locate_model
from chinese_electra.finetuning import loading
from chinese_electra.finetuning.model_folder import FINETUNED, read_finished
from chinese_electra.model.networks import Discriminator, MaskedLanguageModel
from chinese_electra.model.stock import auto_class
from chinese_electra.pretraining.building import build_objective
from chinese_electra.pretraining.checkpoints import checkpoint_at, newest_checkpoint
from chinese_electra.pretraining.request import stored_settings
from chinese_electra.pretraining.run_folder import METRICS_FILE, RUN_RECORD, TOKENIZER_FOLDER, read_metrics
from chinese_electra.release.card import EXPORT_RECORD, model_files, shareable_finetuning, shareable_run
from chinese_electra.release.proof import PROBE_TEXTS, Expected, probe_inputs, prove
from chinese_electra.release.stock_folders import stock_model
from chinese_electra.text.vocabulary import Vocabulary


class ExportSource(ABC):
    def __init__(self, origin: Mapping[str, Any], folders: list[str], history: Mapping[str, Any], fp16: bool) -> None:
        self.record = {**history, "origin": {**origin, **({"fp16": True} if fp16 else {})}, "folders": folders}
        self._fp16 = fp16

    @torch.no_grad()
    def write(self, folders: Mapping[str, Path]) -> None:
        """Fill these empty folders, and prove them."""
        expected = {}
        for name, folder in folders.items():
            try:
                expected[folder] = self._write(name, folder)
                for path in folder.glob("*.safetensors") if self._fp16 else ():
                    _halve(path)
            except safetensors.SafetensorError as error:  # which wraps the system's
                raise UserError(f"{folder.parent} could not be written ({error}). Check the free space.") from error
        if expected:
            prove(expected, self._fp16)

    @abstractmethod
    def _write(self, name: str, folder: Path) -> Expected: ...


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
    history = {key: record[key] for key in ("progress", "finetuning", "licence") if key in record}
    history |= {"run": shareable_run(record["run"])} if "run" in record else {}
    if fp16 <= ("fp16" in record["origin"]):  # these belong to the weights as they were
        history |= {key: record[key] for key in ("scores", "onnx") if key in record}
    parts = {name: folder / name for name in ("discriminator", "generator", "model") if name in record["folders"]}
    return _StockFolders(parts, record["origin"], history, fp16)


class _Run(ExportSource):
    def __init__(self, run: Path, step: int | None, fp16: bool) -> None:
        record = RUN_RECORD.read(run)
        self._settings = settings = stored_settings(run, record)
        checkpoint = newest_checkpoint(run) if step is None else checkpoint_at(run, step)
        if checkpoint is None:
            raise UserError(f"{run} has no checkpoint yet. Run its `pretrain` command again.")
        if step is None and checkpoint.step < settings.steps:
            logger.warning(f"{run} is unfinished. Exporting step {checkpoint.step:,} of {settings.steps:,}.")
        objective = build_objective(settings).eval()
        checkpoint.load("weights", dict(objective.named_parameters()))
        self._networks, self._step = objective.networks(), checkpoint.step
        self._vocabulary = Vocabulary.load(run / TOKENIZER_FOLDER)
        lines = read_metrics(run) if (run / METRICS_FILE).exists() else []
        progress: dict[str, Any] = next((line for line in reversed(lines) if line["step"] == checkpoint.step), {})
        origin = {"step": checkpoint.step, "weights_sha256": checkpoint.weights_sha256}
        super().__init__(origin, list(self._networks), {"run": shareable_run(record), "progress": progress}, fp16)

    def _write(self, name: str, folder: Path) -> Expected:
        """What is expected comes from our own network and tokenizer."""
        network: Any = self._networks[name]
        vocabulary, tables = self._vocabulary, self._settings.embeddings
        inputs = probe_inputs(len(vocabulary), 2, min(tables.positions, 48))
        ids, segments = inputs["input_ids"], inputs["token_type_ids"]
        if isinstance(network, Discriminator):
            factory, logits = auto_class(network), network(ids, segments)
        elif isinstance(network, MaskedLanguageModel):
            everywhere = torch.arange(ids.shape[1]).expand_as(ids)
            factory, logits = auto_class(network), network.logits(network(ids, segments, everywhere))
        else:
            factory, logits = type(network).__name__, network(**inputs).logits
        tokenizer = transformers.BertTokenizer(vocab=dict(vocabulary.ids), do_lower_case=vocabulary.lower_case)
        model = stock_model(network, self._settings, self._step, vocabulary, self.record["run"])
        parent = {} if name == "generator" else self.record["run"].get("parent") or {}
        loading.save_model(model, tokenizer, tables.positions, folder, parent.get("finetune_defaults"))
        ours, special = vocabulary.plain_tokenizer(), vocabulary.special
        token_ids = [[special.cls, *ours.encode(text).ids, special.sep] for text in PROBE_TEXTS]
        return Expected(factory, token_ids, inputs, logits)


class _StockFolders(ExportSource):
    def __init__(
        self, folders: Mapping[str, Path], origin: Mapping[str, Any], history: Mapping[str, Any], fp16: bool
    ) -> None:
        super().__init__(origin, list(folders), history, fp16)
        self._folders = folders

    def _write(self, name: str, folder: Path) -> Expected:
        """The files are copied as they are, so that the results measured on them still belong to them."""
        source = self._folders[name]
        model = loading.load_as_saved(source)
        tokenizer = loading.load_tokenizer(str(source), model.config)
        for path in model_files(source):
            shutil.copyfile(path, folder / path.name)
        if (source / "onnx").is_dir() and "onnx" in self.record:
            shutil.copytree(source / "onnx", folder / "onnx")
        if "finetuning" in self.record:  # for `predict`
            FINETUNED.write(folder, self.record["finetuning"])
        inputs = probe_inputs(len(tokenizer), 2, 16, model, tokenizer)
        return Expected(type(model).__name__, tokenizer(list(PROBE_TEXTS))["input_ids"], inputs, model(**inputs)[0])


def _halve(path: Path) -> None:
    """config.json still says float32, so that the stock classes load weights that can be trained."""
    weights = safetensors.torch.load(path.read_bytes())
    halved = {name: weight.half() if weight.is_floating_point() else weight for name, weight in weights.items()}
    if overflown := [name for name, weight in halved.items() if not weight.isfinite().all()]:
        raise UserError(f"{overflown[0]} has values that fp16 cannot hold. Leave out --fp16.")
    path.write_bytes(safetensors.torch.save(halved, {"format": "pt"}))
