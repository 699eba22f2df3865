"""Draw a run's metrics as `curves.png`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chinese_electra.common.storage import atomic_file
from chinese_electra.pretraining.run_folder import read_metrics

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
        axes = figure.add_subplot(2, 3, index, title=title, xlabel="step")
        for name, label in names.items():
            plot_metric(axes, lines, "step", name, label=label)
        axes.legend(frameon=False)
    save_figure(figure, run / "curves.png")
