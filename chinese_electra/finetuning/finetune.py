"""Fine-tune an encoder on a task, and save it in stock Transformers classes."""

import gc
import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger, progress
from chinese_electra.common.paths import user_path
from chinese_electra.common.resolver import is_on_hub, locate_model
from chinese_electra.common.storage import OutputFolder, describe_changes, write_text
from chinese_electra.finetuning.model_folder import FINETUNED, load_defaults
from chinese_electra.readers.columns import Columns
from chinese_electra.tasks.baselines import baselines_for, run_baseline
from chinese_electra.tasks.catalog import Task, describe_examples, load_task
from chinese_electra.tasks.evaluation import analyse, average_precisions
from chinese_electra.tasks.own_files import task_from_files
from chinese_electra.tasks.settings import settings_from
from chinese_electra.tasks.subsets import with_split

if TYPE_CHECKING:
    from chinese_electra.finetuning.distillation import Teacher
    from chinese_electra.finetuning.training import Experiment

_MISTAKES_KEPT = 20


def finetune(
    model: str | Path,
    *,
    out: str | Path | None = None,
    task: str | Path | None = None,
    train: str | Path | None = None,
    dev: str | Path | None = None,
    kind: str | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    offsets: str | None = None,
    split: str | None = None,
    rows: Mapping[str, int] | None = None,
    seed: int = 0,
    epochs: float | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    max_length: int | None = None,
    precision: str | None = None,
    class_weights: str | None = None,
    tune_thresholds: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    teacher: str | Path | None = None,
    unlabelled: str | Path | None = None,
    baselines: bool | None = None,
) -> dict[str, Any]:
    """Fine-tune `model` on a named `task` or on the file `train`, and score it.

    Args:
        model: A folder or hub name that the `Auto*` classes load, or a folder written by `export`.
        out: Where to save the model, `finetune.json`, `predictions.jsonl` and `mistakes.jsonl`. None saves nothing.
            The same call again returns the stored result; a different one is refused.
        task: A task of `benchmarks/tasks`, or a YAML file of that form.
        train: A labelled file: CSV, TSV, Excel, JSON Lines, fastText, CoNLL, span JSON or SQuAD.
        dev: The file to score on. Without it, a stratified tenth of `train` is held out.
        kind: `classification`, `multilabel`, `regression`, `ner`, `mrc` or `choice`. By default, detected.
        text_column: The text or passage, by name or by number from 1.
        pair_column: The second text of a pair, or the question.
        label_column: The label, score, entities or answers; or, with commas, a column of 0 and 1 for each label.
        label_separator: What separates several labels in a cell, where it should not be detected.
        encoding: Of `train` and `dev`, where it should not be detected.
        offsets: How their entities' offsets count, where they do not show it: `characters`, `utf16`, `doccano` or
            `crlf-as-one`.
        split: The split to score: `tune` to choose settings. The default is the one that the task reports.
        rows: Use a fixed random sample of some splits, as in `{"train": 1000}`.
        seed: For the new head, the order of batches and dropout.
        epochs, learning_rate, batch_size, max_length, precision: Override the defaults of the model and the task.
        class_weights: `none`, `sqrt`, `balanced`, or weights by label, as in `欺诈=5,正常=1`.
        tune_thresholds: Whether to choose decision thresholds on a fifth of the training examples, held out for that.
        settings: Any other setting of docs/settings.md, by name.
        teacher: A model that was fine-tuned on this task. `model` learns from its outputs as well as from the labels.
        unlabelled: More inputs for the teacher to label, in any form that `predict` reads. Those that also occur in
            the scored split are removed.
        baselines: Whether to fit TF-IDF or word overlap beside the majority guess. By default, only with `train`.

    Returns:
        The result. `metrics` holds the scores, from 0 to 100, and `baselines` those to beat. `per_class`, `confusion`
        and `worst_mistakes` show where it goes wrong. The other keys record how it came about.

    Raises:
        UserError: A file, model or setting cannot be used. The message says what to do.
    """
    named = {
        "epochs": epochs,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "max_length": max_length,
        "precision": precision,
        "class_weights": class_weights,
        "tune_thresholds": tune_thresholds,
    }
    changes = {**(settings or {}), **{key: value for key, value in named.items() if value is not None}}
    if not 0 <= seed < 2**32:
        raise UserError(f"--seed should be from 0 to {2**32 - 1}; found {seed}.")
    if unlabelled is not None and teacher is None:
        raise UserError("--unlabelled needs a --teacher to label it. Add one, or leave the file out.")
    folder = None if out is None else user_path(out)
    output = OutputFolder(folder, FINETUNED) if folder else None
    earlier = output.earlier if output else None
    columns = Columns(text_column, pair_column, label_column)
    # A stored model keeps the dev split that it was scored on.
    near_copies = earlier.get("near_copies_together", False) if earlier and "metrics" in earlier else True
    read_options = {"encoding": encoding, "offsets": offsets, "label_separator": label_separator}
    data, split = with_split(_load_data(task, train, dev, kind, columns, read_options, near_copies), split)
    extra, unlabelled_record = _read_unlabelled(user_path(unlabelled), data, split) if unlabelled else ([], None)
    data = data.sliced(rows or {})
    source, fingerprint = locate_model(model)

    # Imported late, so that a mistake in a file or flag is reported without waiting for torch.
    from chinese_electra.finetuning.distillation import Teacher
    from chinese_electra.finetuning.training import Experiment

    experiment = Experiment(source, data, split, seed, changes, load_defaults(source))
    teacher_model = None if teacher is None else Teacher(teacher, data, experiment.labels, experiment.settings, extra)
    request = {
        "model_fingerprint": fingerprint,
        "kind": data.kind.name,
        "split": split,
        "data": data.describe("train", split),
        "seed": seed,
        "teacher_fingerprint": teacher_model.fingerprint if teacher_model else None,
        "unlabelled": unlabelled_record,
        "settings": asdict(experiment.settings),
    }
    is_main = experiment.accelerator.is_main_process
    stored = None
    if folder and earlier and "metrics" in earlier and any(folder.glob("*.safetensors")):
        stored = _stored_result(folder, earlier, request, changes)
    fits_baselines = is_main and (train is not None if baselines is None else baselines)
    fitted = stored["baselines"] if stored else ["majority"]
    to_fit = [name for name in baselines_for(data) if fits_baselines and name not in fitted]
    if stored and not to_fit:
        return stored

    folder = folder if is_main else None
    with output.locked() if output and is_main else nullcontext():
        if (result := stored) is None:
            result = {"model": str(model), "task": data.name, "task_version": data.spec.version, **request}
            result |= {"given_settings": sorted(changes), "licence": data.spec.licence or None}
            result["near_copies_together"] = near_copies
            result["hub_model"] = str(model) if is_on_hub(model) else None
            result |= {"columns": asdict(data.spec.columns), "headline": data.spec.headline}
            result["reshaping"] = {"join": data.spec.join, "marks": list(map(asdict, data.spec.marks))}
            result |= {"teacher": teacher_model.describe() if teacher_model else None, "notes": list(data.notes)}
            result = _train_and_save(experiment, teacher_model, result, folder)
            experiment.accelerator.wait_for_everyone()
        # Last, because on a large file this takes minutes: the model is safe by now, and the other processes may go.
        for name in to_fit:
            gc.collect()  # what training left in reference cycles
            scores = ", ".join(f"{metric} {value:.2f}" for metric, value in result["metrics"].items())
            logger.info(f"The model's scores on {split}: {scores}.\nFitting the {name} baseline.")
            _add_baseline(result, name, data, split)
            if folder:
                FINETUNED.write(folder, result)
    return result


def _read_unlabelled(path: Path, task: Task, split: str) -> tuple[list[Any], dict[str, Any]]:
    """The examples whose text is not in the scored split, whatever its punctuation or width, and a record of them."""
    kind = task.kind
    found = [example for _, example in task.read_unlabelled(path) if kind.has_input(example)]
    scored = set(map(kind.near_copy_key, task.splits[split]))
    kept = [example for example in found if kind.near_copy_key(example) not in scored]
    if not kept:
        raise UserError(
            f"{path} holds no text that is not also in the {split} split, which is scored. Give another file."
        )
    removed = len(found) - len(kept)
    logger.log(
        NOTICE, f"{path}: {len(kept):,} unlabelled examples, after removing {removed:,} that are also in {split}."
    )
    return kept, describe_examples(kept) | {"removed_as_scored": removed}


def _add_baseline(result: dict[str, Any], name: str, task: Task, split: str) -> None:
    kind, examples, (predictions, _) = task.kind, task.splits[split], run_baseline(name, task, split)
    result["baselines"][name] = kind.score(examples, predictions)
    if "margins" in predictions[0]:
        margins = [prediction["margins"] for prediction in predictions]
        overall, _ = average_precisions(kind, examples, kind.labels(task.splits["train"]), margins)
        result.setdefault("baseline_average_precision", {})[name] = overall


def _stored_result(
    folder: Path, earlier: Mapping[str, Any], request: Mapping[str, Any], given: Collection[str]
) -> dict[str, Any]:
    """The command that made a model gets its result again, even if the defaults have changed. Others are refused."""
    stored: dict[str, Any] = {key: earlier.get(key) for key in request}
    wanted = dict(request)
    stored["settings"] = asdict(settings_from(stored["settings"] or {}, folder / FINETUNED.file_name))
    differences = describe_changes(stored, wanted)
    if set(earlier.get("given_settings", given)) == set(given):
        wanted["settings"] = stored["settings"] | {name: request["settings"][name] for name in given}
    if conflicts := describe_changes(stored, wanted):
        raise UserError(
            f"{folder} holds a model that was fine-tuned another way ({'; '.join(conflicts[:3])}). "
            "Nothing was changed. Give --out a new folder."
        )
    logger.info(f"{folder} already holds this model.")
    if differences:
        logger.info(f"It keeps its stored settings. In a new --out, these would change: {'; '.join(differences)}.")
    return {key: value for key, value in earlier.items() if key not in ("format", "version")}


def _train_and_save(
    experiment: "Experiment", teacher: "Teacher | None", result: dict[str, Any], folder: Path | None
) -> dict[str, Any]:
    from chinese_electra.finetuning.loading import save_model
    from chinese_electra.model.stock_files import read_finetune_defaults

    defaults = read_finetune_defaults(experiment.source)
    if folder:
        FINETUNED.write(folder, result)  # marks the folder as ours, so that an interrupted run can be repeated
    with progress("Fine-tuning", total=int(experiment.accelerator.is_main_process)) as advance:
        outcome = experiment.run(advance, teacher)
    analysis = analyse(experiment.task.kind, experiment.task.splits[experiment.split], outcome.predictions)
    mistakes = analysis.pop("mistakes")
    for row in analysis["per_class"] if outcome.average_precisions else ():
        row["average_precision"] = outcome.average_precisions.get(row["label"])
    result = result | outcome.result | analysis | {"baselines": {"majority": outcome.result["majority"]}}
    result |= {"mistakes": len(mistakes), "worst_mistakes": mistakes[:_MISTAKES_KEPT]}
    if folder:
        save_model(outcome.runner.model, experiment.tokenizer, experiment.settings.max_length, folder, defaults)
        _write_lines(folder / "predictions.jsonl", outcome.predictions)
        _write_lines(folder / "mistakes.jsonl", mistakes)
        FINETUNED.write(folder, result)
    return result


def _write_lines(path: Path, values: Iterable[Mapping[str, Any]]) -> None:
    write_text(path, "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values))


def _load_data(
    task: str | Path | None,
    train: str | Path | None,
    dev: str | Path | None,
    kind: str | None,
    columns: Columns,
    read_options: Mapping[str, Any],
    near_copies: bool,
) -> Task:
    if train is not None and task is None:
        files = user_path(train), None if dev is None else user_path(dev)
        return task_from_files(*files, kind, columns, **read_options, near_copies=near_copies)
    if task is None or train is not None:
        raise UserError("Give either --task NAME or --train FILE.")
    if dev or kind or any(read_options.values()) or columns.given():
        raise UserError(
            "--dev, --kind, --encoding, --offsets, --label-separator and the column flags go with --train. "
            "A task describes its own files."
        )
    return load_task(task)
