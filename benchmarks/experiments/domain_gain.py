"""What does continuing a model on a domain's text gain on its task, against the same compute on general text?

    python -m benchmarks.experiments.domain_gain MODEL DOMAIN_TEXT GENERAL_TEXT [--task tnews] [--out FILE.csv]

The texts are anything that `prepare` takes, such as the task's own training file for the domain. Both are cleared of
the scored text. The run's length and learning rate are searched around `--init-from`'s defaults, on examples held out
of the training set. The general text then gets the winner's steps, batch size and learning rate, and the two are scored
beside MODEL on the reported split, each with its 95% interval against the general text. The intervals cover the
fine-tuning seeds and the examples, but not the pretraining seed. The same command again resumes.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from benchmarks.speed.report import report
from chinese_electra import prepare, pretrain, run_bench
from chinese_electra.common.resolver import find_pair
from chinese_electra.tasks.catalog import load_task

SHOWN = ["model", "task", "split", "metric", "mean", "std", "seeds", "difference", "low", "high", "verdict"]


def candidates(options: argparse.Namespace, corpus: Path) -> dict[str, dict[str, Any]]:
    """Settings by name, as multiples of the defaults."""
    start = {"preset": options.preset, "init_from": options.model, "seq_len": options.seq_len}
    default = pretrain(**start, corpus=corpus, out=options.work / "unused", plan_for="H100")["settings"]
    return {
        f"steps-x{length:g}-lr-x{lr:g}": {
            "steps": max(1, round(length * default["steps"])),
            "batch_size": default["batch_size"],
            "optimizer.learning_rate": lr * default["optimizer"]["learning_rate"],
        }
        for length, lr in product(options.lengths, options.learning_rates)
    }


def compare(options: argparse.Namespace) -> pd.DataFrame:
    work, origins = options.work, load_task(options.task).origins
    scored = [origin for split in ("dev", "test") for origin in origins.get(split, ()) if isinstance(origin, Path)]
    for name in ("domain", "general"):
        prepare(getattr(options, name), out=work / name, vocab=find_pair(options.model)[0], keep_out=scored)
    suite = work / "domain_gain.yaml"
    entry = {"task": options.task, "leak_free": True, "rows": {"train": options.labelled}}
    suite.write_text(yaml.safe_dump({"seeds": options.seeds, "tasks": [entry]}), encoding="utf-8")
    settings = candidates(options, work / "domain")

    def continued(text: str, name: str) -> Path:
        start = {"preset": options.preset, "init_from": options.model, "seq_len": options.seq_len}
        run = work / f"{text}-{name}"
        pretrain(**start, corpus=work / text, out=run, settings=settings[name] | {"keep_every": 0})
        return run

    runs = {name: continued("domain", name) for name in settings}
    search = run_bench(suite, runs, out=work / "search", split="tune", costs=False).summary
    best = search.loc[search["mean"].idxmax(), "model"]
    models = {"before": options.model, "general text": continued("general", best), "domain text": runs[best]}
    final = run_bench(suite, models, out=work / "final", baseline="general text", costs=False).summary
    search = search[SHOWN[:7]].assign(settings=search["model"])
    table = pd.concat(
        [search, final[SHOWN].assign(settings=[None if name == "before" else best for name in final.model])]
    )
    return table.join(pd.DataFrame.from_dict(settings, orient="index"), on="settings").round(6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for argument in ("model", "domain", "general"):
        parser.add_argument(argument)
    parser.add_argument("--task", default="tnews")
    parser.add_argument("--labelled", type=int, default=1000, help="training examples")
    parser.add_argument("--preset", default="small", help="it only caps the batch size, since MODEL gives the shape")
    parser.add_argument("--seq-len", type=int, default=128)
    parser.add_argument("--lengths", type=float, nargs="+", default=[0.25, 1], help="multiples of the default steps")
    parser.add_argument("--learning-rates", type=float, nargs="+", default=[1, 3], help="multiples of the default")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--work", type=Path, default=Path("runs/domain_gain"))
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    report(compare(arguments).to_dict("records"), arguments.out)
