"""Pretrain the leaderboard's tiny ELECTRA and BERT: the quickstart's, less any text that a benchmark scores on.

    CHINESE_ELECTRA_DATA=DATA python -m benchmarks.experiments.tiny_models runs/tiny

The quickstart's own pair will not do, because its reviews overlap ChnSentiCorp. The same command again resumes.
"""

import argparse
import os
from pathlib import Path
from typing import Any

from chinese_electra import prepare
from chinese_electra.pretraining.presets import PRESETS
from chinese_electra.workflows.quickstart import equal_flops_steps
from chinese_electra.workflows.side_by_side import Job, run_lanes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="the models are exported to OUT/electra and OUT/bert")
    folder = parser.parse_args().out
    if not os.environ.get("CHINESE_ELECTRA_DATA"):
        parser.error("set CHINESE_ELECTRA_DATA to the tasks whose text is to be left out")
    corpus = prepare("quickstart", out=folder / "corpus", overrides={"remove_benchmark_overlap": True})
    steps = PRESETS["tiny"].steps
    arms: dict[str, dict[str, Any]] = {
        "electra": {"steps": steps},
        "bert": {"steps": equal_flops_steps(steps, corpus["vocabulary_size"], "lean"), "objective": "mlm"},
    }
    shared = {"preset": "tiny", "corpus": folder / "corpus", "recipe": "lean"}
    run_lanes([[Job(name, folder / "runs" / name, folder / name, shared | arm)] for name, arm in arms.items()])


if __name__ == "__main__":
    main()
