import pytest

from chinese_electra.pretraining.autotune import AutotuneResult
from chinese_electra.pretraining.dry_run import TrainingPlan
from chinese_electra.pretraining.presets import preset_settings
from chinese_electra.pretraining.step import Execution


@pytest.mark.parametrize(("processes", "on_gpus", "warns"), [(8, True, False), (32, True, True), (32, False, False)])
def test_the_plan_warns_when_a_batch_is_spread_over_too_many_gpus(processes, on_gpus, warns):
    settings, fit = preset_settings("base", "paper", 21128), AutotuneResult(Execution("bf16", 8), 1, 1)
    lines = TrainingPlan(settings, {}, "H100", processes, fit, 1, 1.0, 1, on_gpus=on_gpus).lines(None)
    assert ("4,096 tokens a step" in lines.get("Warning", "")) == warns
