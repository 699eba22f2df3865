"""Work out each choice's effect from the stored runs of the study `recipe-screen`.

    python -m benchmarks.experiments.recipe_effects [--out benchmarks/results/recipe_effects.csv]

An effect is the mean of the eight runs that made a choice, less that of the eight that did not. No run is repeated, so
the standard error is Lenth's (1989), which takes the small effects for noise.
"""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.speed.report import report
from chinese_electra.studies.estimates import task_score
from chinese_electra.studies.folder import StudyStore

STUDIES = Path(__file__).parents[1] / "results" / "studies"
CHOICES: dict[str, Callable[[Mapping[str, Any]], bool]] = {
    "Muon, against AdamW alone": lambda run: run["optimizer"]["muon_learning_rate"] is not None,
    "learning rate 1e-3, against 2e-3": lambda run: run["optimizer"]["learning_rate"] == 1e-3,
    "warm-up of 200 steps, against 30": lambda run: run["optimizer"]["warmup_steps"] == 200,
    "learning rate held, against decay at once": lambda run: run["optimizer"]["hold_share"] > 0,
    "half batches for half of the steps": lambda run: run["ramp"]["small_batch_share"] > 0,
    "sequences of 32 for 70% of the steps": lambda run: run["ramp"]["short_rows_share"] > 0,
    "masking 30%, against 15%": lambda run: run["masking"]["rate"] == 0.3,
    "whole words, against characters": lambda run: run["masking"]["unit"] == "word",
    "detection weight 10, against 40": lambda run: run["detection"]["weight"] == 10,
    "disentangled sharing, against plain sharing": lambda run: run["detection"]["sharing"] == "disentangled",
    "generator 1 × 64, against 2 × 32": lambda run: run["generator"]["layers"] == 1,
    "temperature 1.4, against 1": lambda run: run["detection"]["temperature"] > 1,
    "corrective loss": lambda run: run["detection"]["correction_weight"] > 0,
    "a loss on [CLS] for the masked tokens": lambda run: run["detection"]["summary_weight"] > 0,
    "[CLS] initialised as a mean over the sequence": lambda run: run["start"]["pooling_token"],
}


def lenth_error(effects: pd.Series) -> float:
    sizes = effects.abs()
    return 1.5 * sizes[sizes < 2.5 * 1.5 * sizes.median()].median()


def effects() -> pd.DataFrame:
    runs = [each for (each,) in StudyStore(STUDIES).findings("recipe-screen").arms.values()]
    signs = np.array([[2 * chose(each.run["settings"]) - 1 for each in runs if each.run] for chose in CHOICES.values()])
    if not np.array_equal(signs @ signs.T, len(runs) * np.eye(len(CHOICES))):
        raise SystemExit("The choices are not balanced against each other. Finish the study first.")
    scores = pd.DataFrame([{task: task_score(each, task) for task in each.cells} for each in runs])
    scores["mean"] = scores.mean(axis=1)
    table = pd.DataFrame(signs @ scores.to_numpy() * 2 / len(runs), list(CHOICES), scores.columns)
    table = table.sort_values("mean", ascending=False)
    table.loc["standard error"] = table.apply(lenth_error)
    return table.round(1).rename_axis("choice").reset_index()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path)
    report(effects().to_dict("records"), parser.parse_args().out)
