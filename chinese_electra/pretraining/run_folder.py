"""A run's folder: read what it records, and plot it. Imports no torch.

run.json         settings, the corpus's fingerprint, how the steps are computed and, once finished, the result
corpus_path.txt  where the corpus was last found. Exports publish run.json, so that holds no path to it
tokenizer/       the corpus's vocabulary
metrics.jsonl    also drawn in tensorboard/ and curves.png
scores.jsonl     with `score_every`, likewise
checkpoints/, kept/
"""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from chinese_electra.common.paths import user_path
from chinese_electra.common.storage import RecordFormat, atomic_file, write_text

METRICS_FILE = "metrics.jsonl"
SCORES_FILE = "scores.jsonl"
TOKENIZER_FOLDER = "tokenizer"
_CORPUS_PATH_FILE = "corpus_path.txt"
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


def split_step(name: str | Path) -> tuple[Path, int | None]:
    """Read `RUN` or `RUN@STEP`. A folder that has the whole name is a run, whatever its name ends in."""
    parts = re.fullmatch(r"(.+)@(\d+)", str(name))
    return (user_path(parts[1]), int(parts[2])) if parts and not user_path(name).exists() else (user_path(name), None)


def store_corpus_path(run: Path, corpus: Path) -> None:
    with atomic_file(run / _CORPUS_PATH_FILE) as partial:
        partial.write_bytes(os.fsencode(corpus.absolute()))


def stored_corpus_path(run: Path) -> Path | None:
    path = run / _CORPUS_PATH_FILE
    return Path(os.fsdecode(path.read_bytes().rstrip(b"\n"))) if path.exists() else None


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """Every whole line. The last may be unfinished while the run goes on."""
    with (run / METRICS_FILE).open("rb") as file:
        return [json.loads(line) for line in file if line.endswith(b"\n")]


def read_scores(run: Path) -> list[dict[str, Any]]:
    path = run / SCORES_FILE
    return list(map(json.loads, path.read_bytes().splitlines())) if path.exists() else []


def write_lines(path: Path, lines: Iterable[Mapping[str, Any]]) -> None:
    write_text(path, "".join(json.dumps(line) + "\n" for line in lines))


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

    lines, scores = read_metrics(run), read_scores(run)
    logged = {name for line in lines for name in line}
    panels = {title: names for title, names in _PANELS.items() if logged & names.keys()}
    figure = Figure(figsize=(13, 7), layout="constrained")
    count = len(panels) + bool(scores)
    grid = 2, max(3, (count + 1) // 2)
    if scores:
        axes = figure.add_subplot(*grid, count, title="Score after fine-tuning", xlabel="tokens")
        for name in (name for name in scores[-1] if name.startswith("score")):
            plot_metric(axes, scores, "tokens", name, label=name.partition("_")[2] or "average")
        axes.legend(frameon=False)
    for index, (title, names) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(*grid, index, title=title, xlabel="step")
        for name, label in names.items():
            plot_metric(axes, lines, "step", name, label=label)
        axes.legend(frameon=False)
    save_figure(figure, run / "curves.png")
