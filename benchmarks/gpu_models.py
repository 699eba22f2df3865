"""Pretrain `small` three ways, and `base`, on one GPU and with equal FLOPs: short runs, to see that each learns.

    python -m benchmarks.gpu_models CORPUS runs/gpu --out benchmarks/results/gpu_models.csv

The table has each run's cost, speed and held-out figures. The same command again resumes.
"""

import argparse
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed.report import report
from chinese_electra import export, pretrain
from chinese_electra.corpus.store import Corpus
from chinese_electra.pretraining.cost import steps_for
from chinese_electra.pretraining.presets import customise, preset_settings
from chinese_electra.pretraining.run_folder import RUN_RECORD, read_metrics

FLOPS = 1.5e16
_HELDOUT = ("mlm_loss", "mlm_accuracy", "auc", "rarity_guess_auc")


class Model(NamedTuple):
    preset: str
    recipe: str
    objective: str
    batch_size: int
    """A fraction of the preset's, which would leave so short a run only a few hundred updates."""


MODELS = {
    "small-fast": Model("small", "fast", "rtd", 128),
    "small-bert": Model("small", "fast", "mlm", 128),
    "small-paper": Model("small", "paper", "rtd", 128),
    "base-fast": Model("base", "fast", "rtd", 64),
}


def train(model: Model, corpus: Path, run: Path) -> dict[str, Any]:
    changes: dict[str, Any] = {"objective": model.objective, "batch_size": model.batch_size}
    preset = preset_settings(model.preset, model.recipe, len(Corpus(corpus).vocabulary))
    steps = steps_for(customise(preset, changes), "flops", FLOPS)
    # The preset's share of the steps would be a few dozen. Compiling is on, as it is in a run of the usual length.
    changes |= {"optimizer.warmup_steps": steps // 10, "compile": True}
    last = pretrain(preset=model.preset, recipe=model.recipe, corpus=corpus, out=run, steps=steps, settings=changes)
    record, lines = RUN_RECORD.read(run), read_metrics(run)
    return {
        **model._asdict(),
        **{name: last[name] for name in ("step", "tokens", "flops")},
        "seconds": round(last["seconds"], 1),
        "tokens_per_second": round(statistics.median(line["tokens_per_second"] for line in lines)),
        "mfu": round(statistics.median(line["mfu"] for line in lines), 3),
        **{name: round(last[f"heldout_{name}"], 2) if f"heldout_{name}" in last else None for name in _HELDOUT},
        **{name: record[name] for name in ("device", "torch", "code")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path, help="each model is exported to FOLDER/NAME")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    rows = []
    for name, model in MODELS.items():
        rows.append({"model": name} | train(model, options.corpus, options.folder / "runs" / name))
        report(rows, options.out)
    for name in MODELS:
        export(options.folder / "runs" / name, out=options.folder / name)


if __name__ == "__main__":
    main()
