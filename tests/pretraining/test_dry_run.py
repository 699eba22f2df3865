from pathlib import Path

import pandas as pd
import pytest

from benchmarks.speed.step_memory import allocated_bytes, predicted_bytes
from chinese_electra import UserError, pretrain
from chinese_electra.common.paths import shipped_path
from chinese_electra.pretraining import gpu_speed
from chinese_electra.pretraining.autotune import AutotuneResult
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.pretraining.dry_run import TrainingPlan, plan_for_gpus
from chinese_electra.pretraining.gpus import find_gpu, parse_gpus
from chinese_electra.pretraining.presets import customise, preset_settings
from chinese_electra.pretraining.step import Execution, Stepper


@pytest.mark.parametrize(("processes", "on_gpus", "warns"), [(8, True, False), (32, True, True), (32, False, False)])
def test_the_plan_warns_when_a_batch_is_spread_over_too_many_gpus(processes, on_gpus, warns):
    settings, fit = preset_settings("base", "paper", 21128), AutotuneResult(Execution("bf16", 8), 1, 1)
    lines = TrainingPlan(settings, {}, "H100", processes, fit, 1, 1.0, 1, on_gpus=on_gpus).lines(None)
    assert ("4,096 tokens a step" in lines.get("Warning", "")) == warns


def plan(gpus, **changes):
    return plan_for_gpus(customise(preset_settings("base", "fast", 21128), changes), Path("no run"), *parse_gpus(gpus))


@pytest.mark.slow
def test_a_plan_for_other_gpus_takes_no_step_and_marks_its_estimate(small_corpus, tmp_path, capsys, monkeypatch):
    monkeypatch.delattr(Stepper, "accumulate")
    monkeypatch.setattr(gpu_speed, "TIMINGS_FILE", tmp_path / "absent.csv")
    summary = pretrain(preset="base", corpus=small_corpus, out=tmp_path / "run", plan_for="8xH100")
    said = capsys.readouterr().err
    assert "8 × H100: bf16, micro-batch 32" in said and "of 80.0 GB on each GPU" in said and "an estimate" in said
    assert f"an estimated {summary['gpu_hours']:,.1f}, which is" in said
    assert summary["gpu_hours"] == pytest.approx(8 * summary["seconds_left"] / 3600) and not summary["measured"]
    model_flops = RunCost(preset_settings("base", "fast", 500)).whole.model_flops
    assert summary["gpu_hours"] == pytest.approx(model_flops / (summary["mfu"] * 989e12) / 3600)
    assert not (tmp_path / "run").exists()


def test_the_estimate_agrees_with_the_committed_one_from_kernels(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_speed, "TIMINGS_FILE", tmp_path / "absent.csv")
    rows = pd.read_csv(shipped_path("benchmarks/results/gpu_estimate.csv")).query("switches == 'default'")
    assert len(rows) == 3
    for row in rows.itertuples():
        speed = gpu_speed.step_speed(preset_settings(row.preset, row.recipe, 21128), find_gpu("H100"), row.gpus)
        assert 1000 * speed.seconds == pytest.approx(row.estimated_ms_high, rel=0.1)  # which has no communication


def test_a_committed_timing_is_used_for_its_own_gpu_and_model_alone(tmp_path, monkeypatch):
    made_up = {"device": "NVIDIA H100 80GB HBM3", "preset": "small", "recipe": "fast", "arm": "default"}
    made_up |= {"tokens_per_second": 1_000_000, "batch_size": 1024, "seq_len": 512, "precision": "bf16"}
    pd.DataFrame([made_up | {"arm": "all off", "tokens_per_second": 1}, made_up]).to_csv(tmp_path / "timings.csv")
    monkeypatch.setattr(gpu_speed, "TIMINGS_FILE", tmp_path / "timings.csv")

    def speed(gpus, **changes):
        count, gpu = parse_gpus(gpus)
        return gpu_speed.step_speed(customise(preset_settings("small", "fast", 21128), changes), gpu, count)

    assert speed("H100").seconds == pytest.approx(1024 * 512 / 1e6) and "measured on one" in speed("H100").basis
    assert speed("8xH100").is_measured and 6 < speed("H100").seconds / speed("8xH100").seconds < 8
    assert speed("H100", steps=10).is_measured
    others = speed("A100"), speed("H100 PCIe"), speed("H100", seq_len=128), speed("H100", **{"model.layers": 6})
    assert not any(each.is_measured for each in others)


@pytest.mark.slow
def test_a_small_card_gets_a_smaller_micro_batch_and_too_many_cards_a_warning():
    roomy, tight = plan("H200"), plan("rtx4090")
    assert tight.tuned.execution.micro_batch < roomy.tuned.execution.micro_batch == 128
    assert tight.tuned.needed_bytes < 24e9 and "Warning" not in tight.lines(None)
    assert "4,096 tokens a step" in plan("32xA800").lines(None)["Warning"]
    with pytest.raises(UserError, match="Training needs about"):
        plan("RTX 4090", micro_batch=256, activation_checkpointing=False)


@pytest.mark.parametrize(
    ("text", "count", "name"),
    [("8xH100", 8, "H100"), ("h20", 1, "H20"), ("4 × RTX 4090", 4, "RTX 4090"), ("2x4090", 2, "RTX 4090")],
)
def test_gpus_are_read_as_people_write_them(text, count, name):
    assert (parse_gpus(text)[0], parse_gpus(text)[1].name) == (count, name)


@pytest.mark.parametrize(("text", "message"), [("8xB999", "Choose from: H100"), ("0xH100", "1 or more"), ("8", "'8'")])
def test_other_gpus_are_refused(text, message):
    with pytest.raises(UserError, match=message):
        parse_gpus(text)


@pytest.mark.parametrize(
    ("device", "name"),
    [
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("NVIDIA H100 PCIe", "H100 PCIe"),
        ("NVIDIA H200", "H200"),
        ("NVIDIA A100-SXM4-40GB", "A100 40GB"),
        ("NVIDIA GeForce RTX 4090", "RTX 4090"),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", None),
    ],
)
def test_a_device_is_found_by_the_name_that_cuda_gives_it(device, name):
    assert getattr(find_gpu(device), "name", None) == name


def test_a_gpus_memory_for_each_token_does_not_grow_with_the_length():
    def needed(seq_len, micro_batch):
        changes = {"seq_len": seq_len, "micro_batch": micro_batch, "model.layers": 1, "generator.layers": 1}
        return predicted_bytes(customise(preset_settings("tiny", "paper", 100), changes))

    assert needed(512, 4) == pytest.approx(needed(128, 16), rel=0.05)


@pytest.mark.parametrize(("recompute", "most"), [(False, 1.6), (True, 2)])
def test_the_memory_model_covers_what_a_real_step_allocates_with_little_to_spare(recompute, most):
    changes = {"precision": "fp32", "micro_batch": 8, "batch_size": 16, "activation_checkpointing": recompute}
    settings = customise(preset_settings("tiny", "fast", 1000), changes)
    assert 1 <= predicted_bytes(settings) / allocated_bytes(settings) < most
