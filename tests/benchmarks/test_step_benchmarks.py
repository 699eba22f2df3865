"""The speed scripts' own correctness. Nothing here is timed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.speed.stock_step import StockStepper
from chinese_electra.pretraining.step import Execution, Stepper
from tests.toy import SPECIAL, random_rows, toy_objective, toy_settings


def test_the_stock_baseline_computes_the_same_loss_as_our_step():
    settings = toy_settings(dropout=0)
    objective = toy_objective(settings)
    objective.generator.bias.data[7] = 50  # so that both draw the same samples
    stock = StockStepper(objective, settings, "fp32").step(random_rows(), 0)
    ours = Stepper(objective, settings, Execution("fp32", 6), SPECIAL).step(random_rows(), 0)
    for name in ("loss", "mlm_loss"):
        assert stock[name].item() == pytest.approx(ours[name].item(), rel=1e-5)


def test_the_gpu_script_passes_its_checks_on_a_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    path = Path(__file__).resolve().parents[2] / "benchmarks/speed/gpu.py"
    subprocess.run([sys.executable, path, "--out", tmp_path / "gpu.json"], check=True, cwd=tmp_path)
    results = json.loads((tmp_path / "gpu.json").read_bytes())
    assert [check["passed"] for check in results["checks"]] == [True] * 5
    assert [row["arm"] for row in results["speed"]] == ["stock", "ours"]
    assert {"tokens_per_second", "mfu", "peak_megabytes"} <= results["speed"][0].keys()
