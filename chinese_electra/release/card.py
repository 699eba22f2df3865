"""What describes an exported model: its files, its record, its scores, and the model card written from them.

The record and the card are published with the weights, so neither names a local path.
"""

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

from chinese_electra.bench.store import headline_score, in_suite_order, read_results
from chinese_electra.bench.tables import escape
from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import MODELSCOPE_PREFIX
from chinese_electra.common.log import format_duration
from chinese_electra.common.paths import SHIPPED_MODELS
from chinese_electra.common.resolver import FINETUNE_DEFAULTS_FILE, LOCAL_MODEL, locate_model
from chinese_electra.common.storage import RecordFormat
from chinese_electra.finetuning.model_folder import ONNX_FILES
from chinese_electra.tasks.catalog import is_marked
from chinese_electra.tasks.kinds import find_kind

EXPORT_RECORD = RecordFormat("export", "export.json", 1, "chinese-electra export")
CARD_FILE = "README.md"
_MODEL_FILE_PATTERNS = (
    *("config.json", "model*.safetensors", "model.safetensors.index.json", FINETUNE_DEFAULTS_FILE),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "*.model"),
)
# Left out: the path of the base model, and the error analysis, which quotes the user's text.
_SHAREABLE_FINETUNING_KEYS = (
    *("kind", "task", "task_version", "split", "data", "seed", "settings", "columns", "reshaping", "labels"),
    *("headline", "metrics", "baselines", "training", "parameters", "pretraining", "seconds", "hardware", "code"),
    *("hub_model", "licence", "cleared", "unlabelled", "thresholds", "average_precision"),
)
_FAMILY_NAMES = {"xlnet": "XLNet", "roberta": "RoBERTa", "xlm-roberta": "XLM-RoBERTa"}


def model_files(folder: Path) -> list[Path]:
    """Anything else in the folder, such as predictions, is the user's own and is never copied or uploaded."""
    return sorted({path for pattern in _MODEL_FILE_PATTERNS for path in folder.glob(pattern)})


def shareable_run(run: Mapping[str, Any]) -> dict[str, Any]:
    """A run's record without local paths."""
    shared = {key: copy.deepcopy(value) for key, value in run.items() if key != "notes"}
    settings, on_hub = shared["settings"], run.get("hub_models", ())

    def shown(model: str) -> str:
        return model if model in on_hub or model in SHIPPED_MODELS else LOCAL_MODEL

    if settings.get("init_from"):
        settings["init_from"] = shown(settings["init_from"])
    if teacher := _teacher(settings):
        settings["distillation"]["teacher"] = shown(teacher)
    else:
        settings.pop("distillation", None)
    return shared


def _teacher(settings: Mapping[str, Any]) -> str | None:
    from chinese_electra.objectives.registry import OBJECTIVES  # which imports torch

    return settings["distillation"]["teacher"] if OBJECTIVES[settings["objective"]].needs_teacher else None


def shareable_finetuning(record: Mapping[str, Any]) -> dict[str, Any]:
    """A fine-tuned model's record without local paths or the user's text."""
    shared = {key: record[key] for key in _SHAREABLE_FINETUNING_KEYS if key in record}
    if record.get("model") in SHIPPED_MODELS:
        shared["shipped_model"] = record["model"]
    if teacher := record.get("teacher"):
        shared["teacher"] = teacher | {"model": teacher.get("hub_model") or LOCAL_MODEL}
    return shared


def measured_scores(model: Path, bench_folders: Sequence[Path]) -> list[dict[str, Any]]:
    """The results of `bench` for exactly these files: the mean over seeds for each task and fine-tuning setting."""
    _, fingerprint = locate_model(model)
    groups: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    for folder in bench_folders:
        results = [result for result in read_results(folder) if result["model_fingerprint"] == fingerprint]
        if not results:
            raise UserError(
                f"{folder} has no result for these weights. Export without --scores, run `bench` on the export, "
                "then repeat this command."
            )
        for result in in_suite_order(results):
            groups[result["recipe"]][result["seed"]] = result
    return [_mean_score(list(by_seed.values())) for by_seed in groups.values()]


def _mean_score(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    first = results[0]
    values = [headline_score(result) for result in results]
    return {
        **{name: first[name] for name in ("task", "kind", "split", "subset")},
        "suite": first["suite"]["name"],
        "metric": first["headline"],
        "value": fmean(values),
        "spread": stdev(values) if len(values) > 1 else None,
        "seeds": len(values),
        "cleared": all(result.get("cleared") for result in results),
        "rows": {split: data["rows"] for split, data in first["data"].items()},
    }


def model_card(role: str, folder: Path, record: Mapping[str, Any]) -> str:
    """In English and Chinese, from `export.json` and the folder's config. `role` is the folder's name in the export."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    run, finetuning = record.get("run"), record.get("finetuning")
    pretraining = config.get("pretraining")
    progress = record.get("progress", run.get("result", {}) if run else {})
    teacher = _teacher(run["settings"]) if run else None
    inherits = teacher and record["run"]["settings"]["distillation"].get("inherit")
    if finetuning:
        kind = find_kind(finetuning["kind"])
        base_model = finetuning.get("hub_model") or finetuning.get("shipped_model") or LOCAL_MODEL
        use, example = kind.hub_task, kind.stock_example(paired=bool(finetuning["columns"].get("pair")))
        scores = _finetuning_scores(finetuning)
    else:
        use, example = _pretrained_use(role, config), None
        base_model = teacher if inherits else record["run"]["settings"]["init_from"]
        scores = [] if role == "generator" else record.get("scores", [])
    facts = {
        "role": role,
        "family": _FAMILY_NAMES.get(config["model_type"], config["model_type"].upper()),
        "config": config,
        "use": use,
        "example": example,
        "parameters": _count_parameters(folder),
        "base_model": base_model,
        "teacher": teacher,
        "inherits": inherits,
        "base_models_teacher": None if teacher else (pretraining or {}).get("teacher"),
        "inheriting_flops": (record["run"].get("start") or {}).get("flops") if inherits else None,
        "pretraining": pretraining,
        "run": run,
        "finetuning": finetuning,
        "progress": progress,
        "heldout": _heldout_metrics(role, progress),
        "scores": [_for_display(score, pretraining) for score in scores],
        "fp16": "fp16" in record["origin"],
        "onnx": {
            name.as_posix(): record.get("onnx", {}).get(role, {}).get(runtime)
            for runtime, name in ONNX_FILES.items()
            if (folder / name).is_file()
        },
        "licence": record.get("licence"),
        "local_model": LOCAL_MODEL,
    }
    templates = Environment(
        loader=PackageLoader("chinese_electra.release"),
        finalize=_as_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"duration": format_duration, "grouped": "{:,}".format}
    return f"---\n{_metadata(facts)}\n---\n\n{templates.get_template('card.md').render(facts)}"


def _as_markdown(value: Any) -> str:
    """Names, labels and licences are the user's text, so all but a template's `| safe` is escaped onto one line."""
    return value if hasattr(value, "__html__") else escape(" ".join(str(value).split()))


def _for_display(score: dict[str, Any], pretraining: Mapping[str, Any] | None) -> dict[str, Any]:
    is_error = score["metric"] in find_kind(score["kind"]).errors  # in the labels' unit, and not a percentage
    return score | {"marked": is_marked({"pretraining": pretraining, **score}), "decimals": 3 if is_error else 1}


def _pretrained_use(role: str, config: Mapping[str, Any]) -> str:
    if role == "discriminator":
        return "detection"
    return "feature-extraction" if config["model_type"] == "xlnet" else "fill-mask"


def _count_parameters(folder: Path) -> int:
    from safetensors import safe_open

    count = 0
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "numpy") as weights:
            count += sum(math.prod(weights.get_slice(name).get_shape()) for name in weights.keys())  # noqa: SIM118
    return count


def _heldout_metrics(role: str, progress: Mapping[str, Any]) -> dict[str, float]:
    names = ("auc", "precision", "recall") if role == "discriminator" else ("mlm_accuracy",)
    return {name: progress[f"heldout_{name}"] for name in names if f"heldout_{name}" in progress}


def _finetuning_scores(finetuning: Mapping[str, Any]) -> list[dict[str, Any]]:
    shared = {
        **{name: finetuning.get(name) for name in ("task", "kind", "split", "cleared")},
        "suite": None,
        "spread": None,
        "seeds": 1,
        "rows": {split: data["rows"] for split, data in finetuning["data"].items()},
    }
    return [shared | {"metric": metric, "value": value} for metric, value in finetuning["metrics"].items()]


def _dataset_id(task: str) -> str:
    """The hub refuses a whole upload over an id with a space or a Chinese character. Ids must also tell tasks apart."""
    return task if re.fullmatch(r"[\w.-]+", task, re.ASCII) else f"own-{hashlib.sha256(task.encode()).hexdigest()[:8]}"


def _metadata(facts: Mapping[str, Any]) -> str:
    """The YAML header, from which a hub shows the licence, the scores and the right widget."""
    from huggingface_hub import EvalResult, ModelCardData

    use, base_model = facts["use"], facts["base_model"]
    results = [
        EvalResult(
            task_type=find_kind(score["kind"]).hub_task,
            dataset_type=_dataset_id(score["task"]),
            dataset_name=score["task"],
            dataset_config=score["suite"],
            dataset_split=score["split"],
            metric_type=score["metric"],
            metric_name=f"{score['metric']} (corpus not known to be cleared)" if score["marked"] else None,
            metric_value=round(score["value"], score["decimals"] + 1),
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
    family = facts["config"]["model_type"]
    # Hugging Face refuses a card whose base model is not one of its own names.
    is_linkable = base_model not in (None, LOCAL_MODEL, *SHIPPED_MODELS) and not base_model.startswith(
        MODELSCOPE_PREFIX
    )
    return ModelCardData(
        model_name=f"chinese-{family}-{facts['role']}",
        language="zh",
        license=facts["licence"],
        library_name="transformers",
        pipeline_tag="feature-extraction" if use == "detection" else use,
        tags=[family, "chinese-electra"],
        base_model=base_model if is_linkable else None,
        eval_results=results or None,
    ).to_yaml()
