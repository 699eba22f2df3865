"""What does continuing a model on a domain's text gain on its task, against the same compute on general text?

    python -m benchmarks.experiments.domain_gain MODEL DOMAIN_TEXT GENERAL_TEXT [--task tnews] [--out FILE.csv]

The texts are anything that `prepare` takes, such as the task's own training file for the domain. Both are cleared of
the scored text. The objective and the learning rate are searched at the shortest length, and then the winner's length,
all on examples held out of the training set. The general text gets the winner's settings, and the two are scored beside
MODEL on the reported split, each with its 95% interval against the general text. The intervals cover the fine-tuning
seeds and the examples, but not the pretraining seed. The same command again resumes.
"""

import argparse
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path

import pandas as pd
import yaml

from benchmarks.experiments.finetune_search import FIRST_SEED
from benchmarks.speed.report import report
from chinese_electra import prepare, pretrain, run_bench
from chinese_electra.common.resolver import find_pair
from chinese_electra.tasks.catalog import Task, load_task

SHOWN = ["model", "task", "split", "metric", "mean", "std", "seeds", "difference", "low", "high", "verdict"]


@dataclass(frozen=True)
class Candidate:
    objective: str
    learning_rate: float
    steps: int

    def __str__(self) -> str:
        return f"{self.objective}-lr{self.learning_rate:g}-steps{self.steps}"


def continued(text: str, candidate: Candidate, options: argparse.Namespace) -> Path:
    """The folder of a run that continues the model on the corpus `domain` or `general`."""
    run = options.work / f"{text}-{candidate}"
    pretrain(
        preset="small",
        recipe="lean",
        init_from=options.model,
        corpus=options.work / text,
        out=run,
        seq_len=options.seq_len,
        settings={
            "objective": candidate.objective,
            "optimizer.learning_rate": candidate.learning_rate,
            "steps": candidate.steps,
            "batch_size": options.batch_size,
            "keep_every": 0,
        },
    )
    return run


def write_suite(name: str, task: Task, rows: dict[str, int], options: argparse.Namespace) -> Path:
    """Its learning rates are those that a user's own file of this task would get."""
    suite = options.work / f"{name}.yaml"
    entry = {"task": options.task, "leak_free": True, "rows": {"train": options.labelled, **rows}}
    entry["settings_for"] = task.kind.adapted_learning_rates(task.splits["train"])
    suite.write_text(yaml.safe_dump({"seeds": options.seeds, "tasks": [entry]}), encoding="utf-8")
    return suite


def search(candidates: list[Candidate], task: Task, options: argparse.Namespace) -> tuple[Candidate, pd.DataFrame]:
    """The best candidate on the domain's text, and every score on the `tune` split."""
    runs = {str(candidate): continued("domain", candidate, options) for candidate in candidates}
    # A suite samples `tune` to the size that it gives the reported split.
    rows = {task.spec.report: options.tune_rows}
    scores = run_bench(
        write_suite("search", task, rows, options),
        {"before": options.model, **runs},
        out=options.work / "search",
        split="tune",
        seeds=options.search_seeds,
        first_seed=FIRST_SEED,
        costs=False,
    ).summary[SHOWN[:7]]
    means = scores.set_index("model")["mean"]
    return max(candidates, key=lambda candidate: means[str(candidate)]), scores


def compare(options: argparse.Namespace) -> pd.DataFrame:
    task = load_task(options.task)
    origins = task.origins
    scored = [origin for split in ("dev", "test") for origin in origins.get(split, ()) if isinstance(origin, Path)]
    for text in ("domain", "general"):
        prepare(getattr(options, text), out=options.work / text, vocab=find_pair(options.model)[0], keep_out=scored)

    shortest, *longer = sorted(options.steps)
    candidates = [Candidate(*choice, shortest) for choice in product(options.objectives, options.learning_rates)]
    best, _ = search(candidates, task, options)
    candidates += [replace(best, steps=steps) for steps in longer]
    best, searched = search(candidates, task, options)

    runs = {f"{text} text": continued(text, best, options) for text in ("general", "domain")}
    suite, models = write_suite("final", task, {}, options), {"before": options.model, **runs}
    final = run_bench(suite, models, out=options.work / "final", baseline="general text", costs=False).summary
    settings = {str(candidate): asdict(candidate) for candidate in candidates} | dict.fromkeys(runs, asdict(best))
    table = pd.concat([searched, final[SHOWN]])
    return table.join(pd.DataFrame.from_dict(settings, orient="index"), on="model").round(6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for argument in ("model", "domain", "general"):
        parser.add_argument(argument)
    parser.add_argument("--task", default="tnews")
    parser.add_argument("--labelled", type=int, default=1000, help="training examples")
    parser.add_argument("--tune-rows", type=int, default=3000, help="examples that the search scores")
    parser.add_argument("--seq-len", type=int, default=128)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--objectives", nargs="+", default=["rtd", "mlm"])
    parser.add_argument("--learning-rates", type=float, nargs="+", default=[1.5e-4, 4.5e-4])
    parser.add_argument("--steps", type=int, nargs="+", default=[300, 1200])
    parser.add_argument("--search-seeds", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--work", type=Path, default=Path("runs/domain_gain"))
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    report(compare(arguments).to_dict("records"), arguments.out)
