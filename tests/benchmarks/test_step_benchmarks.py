"""The speed scripts' own correctness. Nothing here is timed."""

import pytest

from benchmarks.speed.stock_step import StockStepper
from chinese_electra.pretraining.step import Execution, Stepper
from tests.toy import SPECIAL, random_rows, toy_objective, toy_settings


@pytest.mark.parametrize("micro_batch", [6, 2])
def test_the_stock_baseline_computes_the_same_loss_as_our_step(micro_batch):
    settings = toy_settings(dropout=0)
    objective = toy_objective(settings)
    objective.generator.bias.data[7] = 50  # so that both draw the same samples
    stock = StockStepper(objective, settings, "fp32", micro_batch=micro_batch).step(random_rows(), 0)
    ours = Stepper(objective, settings, Execution("fp32", 6), SPECIAL).step(random_rows(), 0)
    for name in ("loss", "mlm_loss"):
        assert stock[name].item() == pytest.approx(
            ours[name].item(), rel=1e-5 if micro_batch == 6 else 1e-2
        )  # parts differ in their counts
