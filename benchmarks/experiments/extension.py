"""Does a run extended to twice its length end within 1% of the held-out loss of one planned at that length?

    python -m benchmarks.experiments.extension [--steps 300] [--seeds 1] [--out benchmarks/results/extension.csv]

For each seed, `tiny` is pretrained for `--steps`, extended to twice that, and pretrained for twice that at once. The
text is the quickstart's unless `--corpus` is given. The default size, 8 sequences of 64 tokens a step, takes minutes on
one core. The exit status is 1 if either held-out loss is over 1% higher.
"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.speed.report import report
from chinese_electra import prepare, pretrain
from chinese_electra.common.machine import cpu_name

LOSSES = ("heldout_detection_loss", "heldout_mlm_loss")
MOST_EXCESS = 0.01


def compare(corpus: Path, work: Path, steps: int, settings: dict[str, int]) -> list[dict[str, Any]]:
    seed, only_at_the_end = settings["seed"], {"eval_every": 2 * steps, "keep_every": 0}
    overlapping = {"segment_overlap": 0.7, "start.alignment_head": True}

    def from_scratch(length: int) -> dict[str, Any]:
        out = work / f"{length}-seed{seed}"
        return pretrain(
            preset="tiny",
            recipe="lean",
            corpus=corpus,
            out=out,
            steps=length,
            settings=settings | overlapping | only_at_the_end,
        )

    results = {"half": from_scratch(steps), "planned": from_scratch(2 * steps)}
    half = work / f"{steps}-seed{seed}"
    results["extended"] = pretrain(extend=half, steps=2 * steps, out=f"{half}-extended", settings=only_at_the_end)
    return [
        {"run": name, **settings, "steps": result["step"], "tokens": result["tokens"]}
        | {loss: round(result[loss], 4) for loss in LOSSES}
        | {f"{loss}_excess": round(result[loss] / results["planned"][loss] - 1, 4) for loss in LOSSES}
        | {"heldout_auc": round(result["heldout_auc"], 2), "hardware": cpu_name()}
        for name, result in results.items()
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--seq-len", type=int, default=64)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--work", type=Path, default=Path("runs/extension"))
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    corpus = options.corpus or options.work / "corpus"
    if not options.corpus:
        prepare("quickstart", out=corpus)
    shape, rows = {"batch_size": options.batch_size, "seq_len": options.seq_len}, []
    for seed in range(options.seeds):
        rows += compare(corpus, options.work, options.steps, {"seed": seed, **shape})
    report(rows, options.out)
    extended = [row for row in rows if row["run"] == "extended"]
    return int(any(row[f"{loss}_excess"] > MOST_EXCESS for row in extended for loss in LOSSES))


if __name__ == "__main__":
    raise SystemExit(main())
