"""CPU seconds from starting Python to `Predictor`'s first answer, on each runtime, for a classifier made from MODEL.

python -m benchmarks.speed.predictor_start [MODEL] [--out benchmarks/results/predictor_start.csv]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.speed.report import report
from chinese_electra import export, finetune
from chinese_electra.common.machine import cpu_name
from chinese_electra.common.paths import SHIPPED_TINY

_STARTS = {"onnx": 5, "onnx-int8": 5, "torch": 1}
_FIRST_ANSWER = "import sys, chinese_electra; chinese_electra.Predictor(sys.argv[1], runtime=sys.argv[2])('房间很干净')"


def exported_classifier(model: str, scratch: Path) -> Path:
    """Barely trained, since starting takes as long whatever the weights."""
    rows = [{"text": f"房间{number}{label}", "label": label} for number in range(20) for label in ("好", "差")]
    (train := scratch / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    finetune(model, train=train, out=scratch / "tuned", epochs=1, baselines=False)
    export(scratch / "tuned", out=scratch / "export", int8=True)
    return scratch / "export"


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(folder: Path, runtime: str) -> dict[str, object]:
    seconds = []
    for _ in range(_STARTS[runtime]):
        before = _cpu_seconds_of_children()
        subprocess.run([sys.executable, "-c", _FIRST_ANSWER, folder, runtime], check=True)
        seconds.append(_cpu_seconds_of_children() - before)
    return {"runtime": runtime, "cpu_seconds": round(median(seconds), 2), "hardware": cpu_name()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default=SHIPPED_TINY)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = exported_classifier(arguments.model, Path(scratch))
        report([measure(folder, runtime) for runtime in _STARTS], arguments.out)
