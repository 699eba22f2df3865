"""A run's folder: read what it records, and plot it. Imports no torch.

run.json        settings, the corpus's fingerprint, how the steps are computed and, once finished, the result
tokenizer/      the corpus's vocabulary
metrics.jsonl   also drawn in tensorboard/ and curves.png
checkpoints/
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chinese_electra.common.storage import RecordFormat, atomic_file

METRICS_FILE = "metrics.jsonl"
TOKENIZER_FOLDER = "tokenizer"
_PANELS = {
    "Masked-token loss": {
        "mlm_loss": "training",
        "heldout_mlm_loss": "held out",
        "heldout_frequency_guess_loss": "guess by frequency",
    },
    "Loss at every position": {"heldout_all_tokens_loss": "held out", "heldout_copying_guess_loss": "copying guess"},
    "Detection loss": {
        "detection_loss": "training",
        "heldout_detection_loss": "held out",
        "heldout_constant_guess_loss": "constant guess",
    },
    "Distance from the teacher": {"distillation_loss": "training", "heldout_distillation_loss": "held out"},
    "Held-out scores": {
        "heldout_mlm_accuracy": "masked-token accuracy",
        "heldout_precision": "precision",
        "heldout_recall": "recall",
        "heldout_auc": "AUC",
    },
    "Share of tokens replaced": {"replaced_share": "training", "heldout_replaced_share": "held out"},
    "Tokens a second": {"tokens_per_second": "training"},
    "Model FLOPs utilisation": {"mfu": "training"},
}


class _RunRecordFormat(RecordFormat):
    def read(self, folder: Path) -> dict[str, Any]:
        """Migrate the settings that early runs were stored with. The file is left as it is."""
        record = super().read(folder)
        settings = record.get("settings", {})
        for values, prefix in ((settings.get("detection", {}), ""), (record.get("inherited", {}), "detection.")):
            if (shared := values.pop(f"{prefix}share_embeddings", None)) is not None:
                values[f"{prefix}sharing"] = "embeddings" if shared else "none"
        # These features are gone. A run that used one keeps the key, and is refused by its name.
        for group, name in (("start", "pooling_token"), ("ramp", "small_batch_share")):
            if not settings.get(group, {}).get(name, True):
                del settings[group][name]
        return record


RUN_RECORD = _RunRecordFormat("run", "run.json", 1, "chinese-electra pretrain")


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """Every whole line. The last may be unfinished while the run goes on."""
    with (run / METRICS_FILE).open("rb") as file:
        return [json.loads(line) for line in file if line.endswith(b"\n")]


def logged_step(run: Path) -> int:
    """The last step logged so far, read from the end of the file."""
    try:
        with (run / METRICS_FILE).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 8192))
            return json.loads(file.read().split(b"\n")[-2])["step"]
    except (FileNotFoundError, IndexError, ValueError):
        return 0


def longest_sequence(record: Mapping[str, Any]) -> int:
    """The longest sequence that a run's model can use. Continuing on shorter ones keeps the length of its parent."""
    return max(record["settings"]["seq_len"], (record.get("parent") or {}).get("longest_row", 0))


def plot_metric(axes: Any, lines: Sequence[Mapping[str, float]], against: str, name: str, **style: Any) -> None:
    points = [(line[against], line[name]) for line in lines if name in line]
    if points:
        sparse = {"marker": "o", "markersize": 3} if len(points) < 30 else {"linewidth": 1}
        axes.plot(*zip(*points, strict=True), **sparse | style)


def save_figure(figure: Any, path: Path) -> None:
    with atomic_file(path) as partial:
        figure.savefig(partial, format="png", dpi=110)


def draw_curves(run: Path) -> None:
    from matplotlib.figure import Figure

    lines = read_metrics(run)
    logged = {name for line in lines for name in line}
    panels = {title: names for title, names in _PANELS.items() if logged & names.keys()}
    figure = Figure(figsize=(13, 7), layout="constrained")
    for index, (title, names) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(2, 4 if len(panels) > 6 else 3, index, title=title, xlabel="step")
        for name, label in names.items():
            plot_metric(axes, lines, "step", name, label=label)
        axes.legend(frameon=False)
    save_figure(figure, run / "curves.png")
