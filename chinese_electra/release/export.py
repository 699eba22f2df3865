"""Write a run's networks as folders that stock Transformers classes load."""

import shutil
from pathlib import Path
from typing import Any

import torch
import transformers

from chinese_electra.common.errors import UserError
from chinese_electra.common.progress import say
from chinese_electra.common.storage import (
    PARTIAL_SUFFIX,
    RecordFormat,
    check_output_folder,
    flush_to_disk,
    locked_folder,
    write_text,
)
from chinese_electra.model.networks import Discriminator, Network
from chinese_electra.model.stock import auto_class
from chinese_electra.pretraining.building import build_objective
from chinese_electra.pretraining.checkpoints import newest_checkpoint
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.pretraining.request import stored_settings
from chinese_electra.pretraining.run_folder import RUN_RECORD, TOKENIZER_FOLDER
from chinese_electra.pretraining.settings import Settings
from chinese_electra.release.stock_folders import stock_model
from chinese_electra.text.vocabulary import Vocabulary

EXPORT_RECORD = RecordFormat("export", "export.json", 1, "chinese-electra export")
_PROBE_TEXT = "Hello，我们用中文预训练了１２个模型。"


def export(run: str | Path, *, out: str | Path) -> dict[str, Path]:
    """Export the run's newest good checkpoint, and return the folders written, by name.

    An `rtd` run gives `discriminator` (for AutoModelForPreTraining) and `generator` (for AutoModelForMaskedLM); an
    `mlm` run gives `model`. Each is reloaded with stock classes and compared with ours before it is put in place.
    """
    run, out = Path(run), Path(out)
    record = RUN_RECORD.read(run)
    settings = stored_settings(run, record)
    earlier = check_output_folder(out, EXPORT_RECORD)
    checkpoint = newest_checkpoint(run)
    if checkpoint is None:
        raise UserError(f"{run} has no checkpoint yet. Run its `pretrain` command again.")
    if checkpoint.step < settings.steps:
        say(f"Warning: {run} is unfinished. Exporting step {checkpoint.step:,} of {settings.steps:,}.")

    objective = build_objective(settings).eval()
    folders = {name: out / name for name in objective.networks()}
    origin = {"step": checkpoint.step, "weights_sha256": checkpoint.weights_sha256}
    if earlier and earlier.get("origin") != origin:
        raise UserError(f"{out} holds the export of another run or step. Nothing was changed. Give --out a new folder.")

    checkpoint.load("weights", dict(objective.named_parameters()))
    vocabulary = Vocabulary.load(run / TOKENIZER_FOLDER)
    transformers.logging.disable_progress_bar()
    with locked_folder(out):
        EXPORT_RECORD.write(out, {"origin": origin, "folders": list(folders), "run": record})
        for name, network in objective.networks().items():
            if not folders[name].exists():
                _write_folder(folders[name], network, settings, checkpoint.step, vocabulary)
    return folders


def _write_folder(folder: Path, network: Network, settings: Settings, step: int, vocabulary: Vocabulary) -> None:
    model = stock_model(network, settings, vocabulary, _history(settings, step))
    tokenizer = transformers.BertTokenizer(
        vocab=dict(vocabulary.ids), do_lower_case=vocabulary.lower_case, model_max_length=settings.embeddings.positions
    )
    partial = folder.with_name(folder.name + PARTIAL_SUFFIX)
    shutil.rmtree(partial, ignore_errors=True)
    try:
        try:
            model.save_pretrained(partial)
            tokenizer.save_pretrained(partial)
        except Exception as error:  # safetensors and tokenizers wrap the system's errors in their own
            raise UserError(f"{folder} could not be written ({error}). Check the free space.") from error
        write_text(partial / "vocab.txt", vocabulary.as_text())  # save_pretrained leaves it out
        _check_folder(partial, network, vocabulary)
        for path in partial.iterdir():
            flush_to_disk(path)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _history(settings: Settings, step: int) -> dict[str, Any]:
    """Stored in config.json, which keeps it through fine-tuning. After `--init-from`, only this run is counted."""
    cost = RunCost(settings).between(0, step)
    return {
        "preset": settings.preset,
        "recipe": settings.recipe,
        "objective": settings.objective,
        "masking": settings.masking.unit,
        "steps": step,
        "tokens": cost.tokens,
        "flops": cost.flops,
        "longest_row": settings.seq_len,
        "continued": settings.init_from is not None,
    }


@torch.no_grad()
def _check_folder(folder: Path, network: Network, vocabulary: Vocabulary) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    plain_ids = vocabulary.plain_tokenizer().encode(_PROBE_TEXT).ids
    if tokenizer(_PROBE_TEXT)["input_ids"] != [vocabulary.special.cls, *plain_ids, vocabulary.special.sep]:
        raise RuntimeError(f"{folder}: the stock tokenizer gives other ids than pretraining used")

    ids = torch.tensor([plain_ids[:8]])
    segments = torch.arange(ids.shape[1])[None] % 2
    if isinstance(network, Discriminator):
        factory, ours = transformers.AutoModelForPreTraining, network(ids, segments)
    elif isinstance(network, Network):
        features = network(ids, segments, torch.arange(ids.shape[1])[None])
        factory, ours = getattr(transformers, auto_class(network)), network.logits(features)
    else:
        factory, ours = type(network), network(input_ids=ids, token_type_ids=segments).logits
    model, report = factory.from_pretrained(folder, output_loading_info=True)
    if any(report.values()):
        raise RuntimeError(f"{folder} does not load cleanly: {report}")
    torch.testing.assert_close(model(input_ids=ids, token_type_ids=segments)[0], ours, rtol=1e-3, atol=1e-3)
