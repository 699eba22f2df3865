"""Write a model as folders that stock Transformers classes load, and verify that they do."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.machine import require_extra
from chinese_electra.common.paths import model_path, one_or_many, user_path
from chinese_electra.common.storage import PARTIAL_SUFFIX, OutputFolder, flush_to_disk, write_text
from chinese_electra.finetuning.model_folder import ONNX_FILES
from chinese_electra.release.card import CARD_FILE, EXPORT_RECORD, measured_scores, model_card
from chinese_electra.release.upload import Upload


def export(
    run: str | Path,
    *,
    out: str | Path,
    step: int | None = None,
    fp16: bool = False,
    onnx: bool = False,
    int8: bool = False,
    scores: Sequence[str | Path] = (),
    licence: str | None = None,
    push: str | None = None,
    public: bool = False,
    dry_run: bool = False,
) -> dict[str, Path]:
    """Write stock Transformers folders, each with a model card, and return them by name.

    A discriminator and its generator go to `discriminator` and `generator`, and any other model to `model`. A new
    process reloads each with stock classes and compares its token ids and logits with ours, before any is put in place.
    The same call again keeps the weights, adds what is newly asked for, and writes the cards again.

    Args:
        run: A folder written by `pretrain`, by `finetune` or by `export`.
        out: A new or empty folder, or this model's earlier export.
        step: Which of the run's saved steps. By default, the newest good one.
        fp16: Store the weights at half the size. They still load as fp32.
        onnx: Also write `onnx/model.onnx` in each folder.
        int8: As `onnx`, and also write `onnx/model_int8.onnx`.
        scores: Folders of `bench`. Their results for exactly these weights go on the card, in place of earlier ones.
        licence: The hub's name for the licence that you give the weights, such as `apache-2.0`.
        push: The repository to upload to: `OWNER/NAME` on Hugging Face, or `modelscope:OWNER/NAME`. A generator goes
            to the name with `discriminator` changed to `generator`, or else to `OWNER/NAME-generator`.
        public: Create the repositories public, or allow the upload to ones that are.
        dry_run: With `push`, export and list what would be uploaded, and send nothing.
    """
    if push is None and (public or dry_run):
        raise UserError("--public and --dry-run go with --push OWNER/NAME. Add it, or leave them out.")
    runtimes = ["onnx", "onnx-int8"] if int8 else ["onnx"] if onnx else []
    if runtimes:
        require_extra("onnx", "--onnx")
    upload = None if push is None else Upload(push, public, dry_run)
    out = user_path(out)
    output = OutputFolder(out, EXPORT_RECORD)
    earlier = output.earlier

    # Imported late, so that a mistake in a flag is reported without waiting for torch.
    from chinese_electra.release.sources import open_source

    source = open_source(model_path(run), step, fp16)
    if scores and "finetuning" in source.record:
        raise UserError("--scores is for a pretrained model. A fine-tuned one's card has its own. Leave it out.")
    if earlier and earlier.get("origin") != source.record["origin"]:
        raise UserError(
            f"{out} holds the export of another run, step or precision. Nothing was changed. Give --out a new folder."
        )
    # What an earlier call added to this export takes precedence over the source's values.
    added = {key: value for key, value in (earlier or {}).items() if key in ("licence", "scores", "onnx")}
    record: dict[str, Any] = {**(earlier or {}), **source.record, **added}
    if licence:
        record["licence"] = licence
    folders = {name: out / name for name in record["folders"]}
    with _locked_with_record(output, record), _staged(folders) as staged:
        source.write({name: folder for name, folder in staged.items() if folder != folders[name]})
        if scores:
            encoder = next(iter(staged.values()))
            record["scores"] = measured_scores(encoder, [user_path(folder) for folder in one_or_many(scores)])
        for name, folder in staged.items():
            _add_onnx(folder, runtimes, record.setdefault("onnx", {}).setdefault(name, {}))
            write_text(folder / CARD_FILE, model_card(name, folder, record))
        EXPORT_RECORD.write(out, record)
    if upload:
        upload.send(folders, record.get("licence"))
    return folders


def _add_onnx(folder: Path, runtimes: Sequence[str], errors: dict[str, float]) -> None:
    if missing := [runtime for runtime in runtimes if not (folder / ONNX_FILES[runtime]).is_file()]:
        from chinese_electra.release.onnx_files import write_onnx

        for runtime, error in write_onnx(folder, missing).items():
            logger.info(f"{ONNX_FILES[runtime]}: the relative error of its logits against PyTorch's is {error:.1e}.")
            errors[runtime] = error


@contextmanager
def _locked_with_record(output: OutputFolder, record: Mapping[str, Any]) -> Iterator[None]:
    """Write the record first, so that a killed export can be repeated. A first export that fails leaves nothing."""
    out, existed = output.path, output.path.exists()
    try:
        with output.locked():
            try:
                if not output.earlier:
                    EXPORT_RECORD.write(out, record)
                yield
            except BaseException:
                if not output.earlier and not any((out / name).exists() for name in record["folders"]):
                    (out / EXPORT_RECORD.file_name).unlink(missing_ok=True)
                raise
    finally:
        if not existed and out.is_dir() and {path.name for path in out.iterdir()} <= {".lock"}:
            shutil.rmtree(out)


@contextmanager
def _staged(folders: Mapping[str, Path]) -> Iterator[dict[str, Path]]:
    """Yield where to write each folder. A new one has a temporary name until the block finishes."""
    new = {folder: folder.with_name(folder.name + PARTIAL_SUFFIX) for folder in folders.values() if not folder.exists()}
    try:
        for partial in new.values():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
        yield {name: new.get(folder, folder) for name, folder in folders.items()}
        for path in [path for partial in new.values() for path in partial.rglob("*")]:
            flush_to_disk(path)
        for folder, partial in new.items():
            partial.rename(folder)
    finally:
        for partial in new.values():
            shutil.rmtree(partial, ignore_errors=True)
