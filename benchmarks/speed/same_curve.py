"""Show that the switches that change rounding leave the loss curve of a bf16 run as it is.

    python -m benchmarks.speed.same_curve CORPUS [--out benchmarks/results/same_curve.csv]

Three runs of the default recipe: with every such switch off, with all of them on, and off with another seed, which
shows how large a difference means nothing. Training losses are means over the steps since the line before.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.speed.report import report
from chinese_electra import pretrain
from chinese_electra.pretraining.run_folder import read_metrics

ROUNDING = ("compile", "bf16_residual", "compile_loss", "compile_heads", "pad_vocabulary", "compile_muon")
ARMS = {"off": (False, 0), "on": (True, 0), "off, another seed": (False, 1)}
LOSSES = ("loss", "mlm_loss", "detection_loss", "correction_loss", "word_loss", "matching_loss")
METRICS = (*LOSSES, "heldout_mlm_loss", "heldout_auc")
LINES = 8


def curve(corpus: Path, preset: str, steps: int, switched: bool, seed: int) -> list[dict[str, Any]]:
    settings = dict.fromkeys(ROUNDING, switched) | {"log_every": max(1, steps // LINES), "eval_every": steps}
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        shape: dict[str, Any] = {"steps": steps, "batch_size": 16, "seq_len": 128, "save_every": steps}
        pretrain(preset=preset, corpus=corpus, out=run, seed=seed, precision="bf16", settings=settings, **shape)
        return read_metrics(run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--preset", default="tiny")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    rows = [
        {"preset": options.preset, "switches": name, "step": line["step"]}
        | {metric: round(line[metric], 4) for metric in METRICS if metric in line}
        for name, arm in ARMS.items()
        for line in curve(options.corpus, options.preset, options.steps, *arm)
    ]
    report(sorted(rows, key=lambda row: row["step"]), options.out)


if __name__ == "__main__":
    main()
