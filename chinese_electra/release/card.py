"""What describes an exported model: its files, its history, its scores, and the model card written from them."""

import copy
import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from chinese_electra.bench.store import in_suite_order, read_results
from chinese_electra.bench.tables import escape
from chinese_electra.common.errors import UserError
from chinese_electra.common.log import format_duration
from chinese_electra.common.resolver import FINETUNE_DEFAULTS_FILE, locate_model
from chinese_electra.common.storage import RecordFormat
from chinese_electra.finetuning.model_folder import ONNX_FILES
from chinese_electra.tasks.catalog import is_marked

# --- Which files of a folder are the model. Whatever else lies there, such as predictions, is the user's own.

_PATTERNS = (
    *("config.json", "model*.safetensors", "model.safetensors.index.json", FINETUNE_DEFAULTS_FILE),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "*.model"),
)


def model_files(folder: Path) -> list[Path]:
    return sorted({path for pattern in _PATTERNS for path in folder.glob(pattern)})


# --- What `export.json` keeps of a model's history. It travels with the weights, so it names no local path.

EXPORT_RECORD = RecordFormat("export", "export.json", 1, "chinese-electra export")
LOCAL_MODEL = "a local model"
# Not among them: the path that was fine-tuned, and the mistakes, which quote the user's text.
_SHARED_OF_FINETUNING = (
    *("kind", "task", "task_version", "split", "data", "seed", "settings", "columns", "reshaping", "labels"),
    *("headline", "metrics", "baselines", "training", "parameters", "pretraining", "seconds", "hardware", "code"),
    *("hub_model", "licence", "cleared"),
)


def shareable_run(run: Mapping[str, Any]) -> dict[str, Any]:
    shared = {key: copy.deepcopy(value) for key, value in run.items() if key != "notes"}
    settings, on_hub = shared["settings"], run.get("hub_models", ())

    def shown(model: str) -> str:
        return model if model in on_hub else LOCAL_MODEL

    if settings.get("init_from"):
        settings["init_from"] = shown(settings["init_from"])
    if settings.get("objective") == "distil":
        settings["distillation"]["teacher"] = shown(settings["distillation"]["teacher"])
    else:
        settings.pop("distillation", None)
    return shared


def shareable_finetuning(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key: record[key] for key in _SHARED_OF_FINETUNING if key in record}


# --- The results of `bench` that belong on a model's card: those measured on exactly its files.


def measured_scores(model: Path, bench_folders: Sequence[Path]) -> list[dict[str, Any]]:
    """One for each task and way of fine-tuning: the mean over its seeds."""
    _, fingerprint = locate_model(model)
    groups: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    for folder in bench_folders:
        cells = [cell for cell in read_results(folder) if cell["model_fingerprint"] == fingerprint]
        if not cells:
            raise UserError(
                f"{folder} has no result for these weights. Export without --scores, run `bench` on the export, "
                "then repeat this command."
            )
        for cell in in_suite_order(cells):
            groups[cell["recipe"]][cell["seed"]] = cell
    return [_score(list(by_seed.values())) for by_seed in groups.values()]


def _score(cells: Sequence[dict[str, Any]]) -> dict[str, Any]:
    first = cells[0]
    values = [cell["metrics"][cell["headline"]] for cell in cells]
    return {
        **{name: first[name] for name in ("task", "kind", "split", "subset")},
        "suite": first["suite"]["name"],
        "metric": first["headline"],
        "value": fmean(values),
        "spread": stdev(values) if len(values) > 1 else None,
        "seeds": len(values),
        "cleared": all(cell.get("cleared") for cell in cells),
        "rows": {split: data["rows"] for split, data in first["data"].items()},
    }


# --- A model card in English and Chinese, written from `export.json` and the folder's own config.

CARD_FILE = "README.md"
_HUB_TASKS = {
    "classification": "text-classification",
    "ner": "token-classification",
    "mrc": "question-answering",
    "choice": "multiple-choice",
}
_FAMILY_NAMES = {"xlnet": "XLNet", "roberta": "RoBERTa", "xlm-roberta": "XLM-RoBERTa"}


def model_card(role: str, folder: Path, record: Mapping[str, Any]) -> str:
    """`role` is the folder's name in the export."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    run, tuning = record.get("run"), record.get("finetuning")
    progress = record.get("progress", run.get("result", {}) if run else {})
    family = _FAMILY_NAMES.get(config["model_type"], config["model_type"].upper())
    scores = _own_scores(tuning) if tuning else record.get("scores", []) if role != "generator" else []
    facts = {
        "role": role,
        "family": family,
        "config": config,
        "use": tuning["kind"] if tuning else _use_of(role, config),
        "parameters": _stored_parameters(folder),
        "history": config.get("pretraining"),
        "run": run,
        "tuning": tuning,
        "progress": progress,
        "heldout": _heldout(role, progress),
        "scores": [
            score | {"marked": is_marked({"pretraining": config.get("pretraining"), **score})} for score in scores
        ],
        "fp16": "fp16" in record["origin"],
        "onnx": {
            name.as_posix(): record.get("onnx", {}).get(role, {}).get(runtime)
            for runtime, name in ONNX_FILES.items()
            if (folder / name).is_file()
        },
        "licence": record.get("licence"),
        "local_model": LOCAL_MODEL,
    }
    # Names, labels and licences are the user's text, so everything is escaped, and kept to one line.
    templates = Environment(
        loader=PackageLoader("chinese_electra.release"),
        finalize=lambda value: escape(" ".join(str(value).split())),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"duration": format_duration, "grouped": "{:,}".format}
    return f"---\n{_metadata(facts)}\n---\n\n{templates.get_template('card.md').render(facts)}"


def _use_of(role: str, config: Mapping[str, Any]) -> str:
    return "detection" if role == "discriminator" else "features" if config["model_type"] == "xlnet" else "fill-mask"


def _stored_parameters(folder: Path) -> int:
    from safetensors import safe_open

    count = 0
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "numpy") as weights:
            count += sum(math.prod(weights.get_slice(name).get_shape()) for name in weights.keys())  # noqa: SIM118
    return count


def _heldout(role: str, progress: Mapping[str, Any]) -> dict[str, float]:
    names = ("auc", "precision", "recall") if role == "discriminator" else ("mlm_accuracy",)
    return {name: progress[f"heldout_{name}"] for name in names if f"heldout_{name}" in progress}


def _own_scores(tuning: Mapping[str, Any]) -> list[dict[str, Any]]:
    rows = {split: data["rows"] for split, data in tuning["data"].items()}
    common = {name: tuning[name] for name in ("task", "kind", "split")} | {"seeds": 1, "spread": None, "rows": rows}
    common["cleared"] = tuning.get("cleared")
    return [common | {"suite": None, "metric": metric, "value": value} for metric, value in tuning["metrics"].items()]


def _dataset_id(task: str) -> str:
    """The hub refuses a whole upload over an id with a space or a Chinese character. Ids must also tell tasks apart."""
    return task if re.fullmatch(r"[\w.-]+", task, re.ASCII) else f"own-{hashlib.sha256(task.encode()).hexdigest()[:8]}"


def _metadata(facts: Mapping[str, Any]) -> str:
    from huggingface_hub import EvalResult, ModelCardData

    run, tuning, use = facts["run"], facts["tuning"], facts["use"]
    results = [
        EvalResult(
            task_type=_HUB_TASKS[score["kind"]],
            dataset_type=_dataset_id(score["task"]),
            dataset_name=score["task"],
            dataset_config=score["suite"],
            dataset_split=score["split"],
            metric_type=score["metric"],
            metric_name=f"{score['metric']} (corpus not known to be cleared)" if score["marked"] else None,
            metric_value=round(score["value"], 2),
        )
        for score in facts["scores"]
    ]
    results += [
        EvalResult(
            task_type="token-classification" if use == "detection" else "fill-mask",
            dataset_type="held-out",
            dataset_name="Held-out pretraining text",
            metric_type=name,
            metric_value=round(value, 2),
        )
        for name, value in facts["heldout"].items()
    ]
    base = tuning.get("hub_model") if tuning else run["settings"]["init_from"]
    family = facts["config"]["model_type"]
    return ModelCardData(
        model_name=f"chinese-{family}-{facts['role']}",
        language="zh",
        license=facts["licence"],
        library_name="transformers",
        pipeline_tag=_HUB_TASKS.get(use, "fill-mask" if use == "fill-mask" else "feature-extraction"),
        tags=[family, "chinese-electra"],
        base_model=None if base == LOCAL_MODEL else base,
        eval_results=results or None,
    ).to_yaml()
