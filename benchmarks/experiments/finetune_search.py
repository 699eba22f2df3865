"""Search the fine-tuning settings of a model size, on the `tune` splits of the cpu suite.

    python -m benchmarks.experiments.finetune_search MODEL --size small [--tasks ...] [--candidates ...]

Both sizes get the same search: the model's defaults, for `small` also Chinese-ELECTRA's published settings, and
ordinary Adam at four learning rates, each twice the one before, with and without layer-wise decay.
The same command again resumes, and other tasks or candidates add to the table.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

from chinese_electra import run_bench
from chinese_electra.bench.store import headline_score, read_results
from chinese_electra.tasks.settings import MODEL_DEFAULTS

TABLE = Path(__file__).parents[1] / "results" / "finetune_search.csv"
MIDDLE_LEARNING_RATES = {"tiny": 5e-4, "small": 2e-4}
# Apart from the seeds of the reported results.
FIRST_SEED = 100


def candidates(size: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {"defaults": {}}
    if size == "small":
        found["published"] = {**MODEL_DEFAULTS["electra-small"], "batch_size": 32, "dropout": None}
    for layer_decay in (1.0, 0.8):
        for factor in (0.25, 0.5, 1, 2):
            # Decay lowers the mean learning rate, so its peak is doubled.
            learning_rate = MIDDLE_LEARNING_RATES[size] * factor * (1 if layer_decay == 1 else 2)
            settings = {"learning_rate": learning_rate, "layer_decay": layer_decay}
            found[f"lr{learning_rate:g}-decay{layer_decay:g}"] = settings | {
                "bias_correction": True,
                "batch_size": 16,
                "dropout": 0.0,
            }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a folder or a hub name, whose last part is shown")
    parser.add_argument("--name", help="to show in place of that")
    parser.add_argument("--size", choices=MIDDLE_LEARNING_RATES, required=True)
    parser.add_argument("--tasks", nargs="+", default=[])
    parser.add_argument("--candidates", nargs="+", help="by default, all")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--work", type=Path, default=Path("runs/finetune-search"))
    parser.add_argument("--table", type=Path, default=TABLE)
    options = parser.parse_args()

    model_name = options.name or Path(options.model).name
    every = candidates(options.size)
    for name in options.candidates or every:
        out = options.work / model_name / name
        result = run_bench(
            "cpu",
            {model_name: options.model},
            out=out,
            tasks=options.tasks,
            split="tune",
            settings=every[name],
            seeds=options.seeds,
            first_seed=FIRST_SEED,
            workers=options.workers,
            costs=False,
        )
        if result.failures:
            raise SystemExit("\n".join(result.failures))
        job = {"size": options.size, "model": model_name, "candidate": name}
        rows = pd.DataFrame(
            job | {key: each[key] for key in ("task", "seed", "hardware")} | {"score": round(headline_score(each), 2)}
            for each in read_results(out)
        )
        if options.table.exists():
            rows = pd.concat([pd.read_csv(options.table), rows])
        rows.drop_duplicates([*job, "task", "seed"], keep="last").to_csv(options.table, index=False)


if __name__ == "__main__":
    main()
