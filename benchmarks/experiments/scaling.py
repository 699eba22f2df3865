"""Does compute buy quality? Pretrain on more and more tokens through the scripts' pipeline, and score each model.

    python -m benchmarks.experiments.scaling CORPUS [--work runs/scaling] [--control] [--only tiny-4m-seed0 ...]

Only the steps, batch, length and seed are given: the rest is the default recipe. The same command again resumes.
Without --only, it skips the models that are already scored in benchmarks/results/scaling/.
The control has `lean`'s losses and optimiser in place of the default's, and its results lie in scaling_control/.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.speed.report import report
from chinese_electra import pipeline, run_bench
from chinese_electra.bench.eval_jobs import load_suite
from chinese_electra.bench.store import BENCH, headline_score, read_results

RESULTS = Path(__file__).parents[1] / "results"
SUITE = "cpu"
SEQUENCE_LENGTH = 128
CONTROL = {"segment_overlap": 0.7, "start.alignment_head": True}


class Point(NamedTuple):
    preset: str
    steps: int
    batch_size: int
    seed: int

    @property
    def name(self) -> str:
        return f"{self.preset}-{self.steps * self.batch_size * SEQUENCE_LENGTH // 1_024_000}m-seed{self.seed}"


# Four times the tokens are twice the steps, of twice the batch.
POINTS = [
    *(Point("tiny", 2000, 16, seed) for seed in (0, 1)),
    *(Point("tiny", 4000, 32, seed) for seed in (0, 1)),
    Point("tiny", 8000, 64, 0),
    Point("small", 8000, 64, 0),
]


def pretrain_point(point: Point, corpus: Path, work: Path, is_control: bool) -> str:
    settings = {"steps": point.steps, "batch_size": point.batch_size, "seq_len": SEQUENCE_LENGTH, "seed": point.seed}
    out, recipe = (work / "control" / point.name, "lean") if is_control else (work / point.name, None)
    changes = settings | (CONTROL if is_control else {})
    outcome = pipeline(corpus, out=out, preset=point.preset, recipe=recipe, settings=changes, until="export")
    return outcome["folders"]["export"]


def scores(cells: Path) -> pd.DataFrame:
    """A line for each model that has every task, with each task's mean over the fine-tuning seeds."""
    results = read_results(cells) if BENCH.exists(cells) else []
    tasks, lines = [entry.name for entry in load_suite(SUITE)[1].tasks], []
    for point in POINTS:
        own = [result for result in results if result["model"] == point.name]
        by_task = pd.Series([headline_score(each) for each in own], [each["task"] for each in own])
        if set(by_task.index) == set(tasks):
            means = by_task.groupby(level=0).mean()[tasks]
            history = {key: own[0]["pretraining"][key] for key in ("preset", "recipe", "tokens", "flops")}
            lines.append(
                {"model": point.name, **history, "seed": point.seed, "mean": means.mean(), **means}
                | {"finetuning_seeds": by_task.index.value_counts().min()}
            )
    return pd.DataFrame(lines).round(2)


def unscored(cells: Path, seeds: int) -> set[str]:
    scored = {line["model"] for line in scores(cells).to_dict("records") if line["finetuning_seeds"] >= seeds}
    return {point.name for point in POINTS} - scored


def draw(table: pd.DataFrame, control: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    table = pd.concat([table, control.assign(preset=control["preset"] + ", control")]) if len(control) else table
    for preset, runs in table.groupby("preset", sort=False):
        means = runs.groupby("tokens")["mean"].mean()
        (line,) = axes.plot(means.index / 1e6, means, label=preset)
        axes.plot(runs["tokens"] / 1e6, runs["mean"], "o", color=line.get_color())
    ticks = sorted(set(table["tokens"] / 1e6))
    axes.set(xscale="log", xlabel="Pretraining tokens (millions)", ylabel=f"Mean on the {SUITE} suite")
    axes.set_xticks(ticks, [f"{tick:.1f}" for tick in ticks])
    axes.minorticks_off()
    axes.legend(title="A dot is a pretraining seed", frameon=False)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="prepared, and cleared of the suite's tasks")
    parser.add_argument("--work", type=Path, default=Path("runs/scaling"), help="for the runs and their exports")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--control", action="store_true")
    parser.add_argument("--only", nargs="+", choices=[point.name for point in POINTS])
    parser.add_argument("--seeds", type=int, default=3, help="of fine-tuning, for each model")
    parser.add_argument("--workers", type=int, help="for fine-tuning")
    options = parser.parse_args()

    default_cells, control_cells = options.results / "scaling", options.results / "scaling_control"
    cells = control_cells if options.control else default_cells
    wanted = options.only or unscored(cells, options.seeds)
    for point in POINTS:
        if point.name not in wanted:
            continue
        models = {point.name: pretrain_point(point, options.corpus, options.work, options.control)}
        result = run_bench(SUITE, models, out=cells, seeds=options.seeds, workers=options.workers, costs=False)
        if result.failures:
            raise SystemExit("\n".join(result.failures))
    table, control = scores(default_cells), scores(control_cells)
    if len(table):
        report(table.to_dict("records"), options.results / "scaling.csv")
    if len(control):
        report(control.drop(columns="recipe").to_dict("records"), options.results / "scaling_control.csv")
    draw(table, control, options.results / "scaling.png")


if __name__ == "__main__":
    main()
