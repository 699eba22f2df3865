"""What `export.json` keeps of a model's history. It travels with the weights, so it names no local path."""

import copy
from collections.abc import Mapping
from typing import Any

from chinese_electra.common.storage import RecordFormat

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
