"""What this machine and this environment can do, for a user to check or to paste into a bug report."""

import platform
import shutil
from collections import defaultdict
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import psutil

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub import MODELSCOPE_PREFIX, hub_settings, require_hub
from chinese_electra.common.machine import EXTRAS, code_version, has_extra, usable_cores
from chinese_electra.common.paths import DATA_VARIABLE, data_folder
from chinese_electra.tasks.catalog import list_tasks

_PACKAGES = ("torch", "transformers", "tokenizers", "accelerate", "huggingface_hub", "datasets", "numpy")


def doctor(*, hub: bool = False) -> dict[str, Any]:
    """Report `versions`, `devices`, the `precision` that `auto` means, `extras`, task `data`, the `hub` and `problems`.

    Nothing is written, and no request is made unless `hub` asks whether the hub answers. It names no path or token.
    """
    import torch

    from chinese_electra.model.devices import default_device, describe_device, resolve_precision

    problems = []
    cpu = describe_device(torch.device("cpu"))
    devices = [{"name": cpu, "memory": psutil.virtual_memory().total, "cores": usable_cores()}]
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    devices += [{"name": gpu.name, "memory": gpu.total_memory} for gpu in gpus]
    if len(devices) == 1 and shutil.which("nvidia-smi"):
        reason = "this torch is a CPU build" if torch.version.cuda is None else "torch cannot use its driver"
        problems.append(f"This machine seems to have a GPU, but {reason}. Install a torch that fits the driver.")
    if (folder := data_folder()) and not folder.is_dir():
        problems.append(f"{DATA_VARIABLE} is not a folder. Correct it, or unset it.")
    data = defaultdict(list)
    for task in list_tasks():
        data[task["data"]].append(task["name"])

    hub_report = hub_settings()
    if hub:
        try:
            remedy = f"Give local folders instead, or models on ModelScope as {MODELSCOPE_PREFIX}OWNER/NAME."
            require_hub("models and tasks that are not on disk", remedy)
        except UserError as error:
            problems.append(str(error))
            hub_report["answers"] = False
        else:
            hub_report["answers"] = True
    versions = {"chinese-electra": code_version(), "python": platform.python_version()}
    return {
        "versions": versions | {name: _version(name) for name in _PACKAGES},
        "devices": devices,
        "precision": resolve_precision("auto", default_device()),
        "extras": {extra: has_extra(extra) for extra in EXTRAS},
        "data": {state: data[state] for state in ("present", "downloadable", "manual")},
        "hub": hub_report,
        "problems": problems,
    }


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
