"""Continue bert-base-chinese as an ELECTRA discriminator, and show its held-out metrics before and after.

    python -m benchmarks.experiments.continue_bert [--out benchmarks/results/continue_bert.csv]

The text is the quickstart's. The run is far too short to improve a downstream score; it shows that BERT's weights
arrive and that the new generator and detection head learn.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.speed.report import report
from chinese_electra import export, prepare, pretrain

MODEL = "google-bert/bert-base-chinese"
_SHOWN = ("mlm_loss", "mlm_accuracy", "detection_loss", "constant_guess_loss", "auc")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        prepare("quickstart", out=corpus, vocab=MODEL)
        for objective, steps in (("mlm", 0), ("rtd", 0), ("rtd", options.steps)):
            run = Path(scratch, f"{objective}-{steps}")
            sizes = {"steps": steps, "batch_size": 8, "seq_len": 64, "eval_tokens": 4096}
            result = pretrain(
                preset="base",
                recipe="lean",
                corpus=corpus,
                out=run,
                objective=objective,
                init_from=MODEL,
                settings=sizes,
            )
            shown = {name: round(result[f"heldout_{name}"], 3) for name in _SHOWN if f"heldout_{name}" in result}
            rows.append({"objective": objective, "steps": steps, "tokens": result["tokens"], **shown})
        export(run, out=Path(scratch, "export"))  # which checks itself against the stock classes
    report(rows, options.out)


if __name__ == "__main__":
    main()
