"""What the GPU program's stages save when a worker fails, hangs or runs out of time. No process is started."""

import itertools
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pandas as pd
import pytest
from torch._dynamo.exc import BackendCompilerFailed

from benchmarks.speed.gpu import check, speed, train
from benchmarks.speed.gpu.scale import Scale
from benchmarks.speed.gpu.supervisor import Options
from chinese_electra.model import kernels
from chinese_electra.objectives import matching, words
from chinese_electra.pretraining.step import COMPILED_PARTS, Execution
from tests.toy import TOY

SCALE = Scale(True, ("tiny",), TOY | dict.fromkeys(COMPILED_PARTS, True))


class Hang(Exception):
    pass


class InlineWorker:
    """Runs a job at once, in this process. One that raises `Hang` never finishes."""

    process = SimpleNamespace(is_alive=lambda: False)

    def __init__(self, *_):
        self.is_closed = False

    def submit(self, function, *arguments):
        assert not self.is_closed
        self.future = Future()
        try:
            self.future.set_result(function(*arguments))
        except Hang:
            pass
        except Exception as error:
            self.future.set_exception(error)

    def messages(self):
        return []

    def close(self):
        self.is_closed = True


def throw(error, *_):
    raise error


@pytest.fixture
def options(tmp_path, monkeypatch):
    """The clock gains a second whenever it is read."""
    clock = SimpleNamespace(monotonic=partial(next, itertools.count()), perf_counter=time.perf_counter)
    for module in ("check", "speed", "train", "supervisor"):
        monkeypatch.setattr(f"benchmarks.speed.gpu.{module}.time", clock)
    monkeypatch.setattr("chinese_electra.common.pool._POLL_SECONDS", 0)
    for stage in (check, speed, train):
        monkeypatch.setattr(stage, "Worker", InlineWorker)
        monkeypatch.setattr(stage, "choose_scale", lambda _: SCALE)
        monkeypatch.setattr(stage, "usable_cores", lambda: 16)
    return Options(out=tmp_path, work=tmp_path, pack=tmp_path)


def test_check_stops_at_its_deadline_with_every_finished_result(options, monkeypatch, capsys):
    measures = {"hangs": partial(throw, Hang()), "fails": lambda: 1 / 0, "works": lambda: check.Found(0.5)}
    monkeypatch.setattr(check, "list_checks", lambda _: [check.Check(*each, 1) for each in measures.items()])
    assert not check.run(options, 100)
    rows = pd.read_csv(options.out / check.RESULTS_FILE)
    assert rows["passed"].tolist() == [False, False, True]
    assert rows["note"][0] == "not finished" and "ZeroDivisionError" in rows["note"][1]
    assert "no time for: hangs." in capsys.readouterr().out


@pytest.mark.parametrize("module", [matching, words])
def test_check_notices_an_auxiliary_loss_that_is_compiled_wrongly(module, monkeypatch):
    def without_targets(_, function):
        if module is matching:
            return lambda matched, segments: function(0 * matched, segments)
        return lambda *inputs: function(*inputs[:-1], 0 * inputs[-1])

    settings = check._tiny_settings()
    expected = check._pass(check._stepper(settings, Execution("fp32", 4)))
    monkeypatch.setattr(module, "compiled_if", without_targets)
    assert check._worst(check._pass(check._stepper(settings, Execution("fp32", 4))), expected).error > 0.1


def test_check_does_not_take_a_sample_that_rounding_changed_for_a_fault():
    steppers = [check._stepper(check._tiny_settings(), Execution(precision, 4)) for precision in ("bf16", "fp32")]
    errors = [check._worst(*(check._pass(stepper, step) for stepper in steppers)).error for step in range(5)]
    assert sorted(errors)[-2] < 0.05  # on some processors, one may still change


def run_speed(options, monkeypatch, hangs, warm=lambda arms: None):
    def time_arm(arm):
        if hangs(arm):
            raise Hang
        return {"seconds": 1, "spread": 0, "peak_gigabytes": 1, "execution": arm.execution, "failed_to_compile": []}

    monkeypatch.setattr(speed, "time_arm", time_arm)
    monkeypatch.setattr(speed, "profile_arm", lambda _: {"failed_to_compile": []})
    monkeypatch.setattr(speed, "_warm", warm)
    monkeypatch.setattr(speed, "compile_muon", lambda *_: None)
    monkeypatch.setattr(speed, "matmul_ceiling", lambda *_: 1e12)
    return speed.run(options, 2000), pd.read_csv(options.out / speed.RESULTS_FILE)["arm"].tolist()


def test_speed_writes_its_headline_arms_before_it_compiles_for_the_others(options, monkeypatch, capsys):
    written_when_compiled = {}

    def warm(arms):
        written_when_compiled[arms[0].name] = (options.out / speed.RESULTS_FILE).exists()
        if not arms[0].is_headline:
            monkeypatch.setattr(speed, "_MOST_SECONDS_FOR_AN_ARM", 10**6)  # the next arm hangs until the deadline

    passed, arms = run_speed(options, monkeypatch, lambda arm: arm.name.startswith("batch of"), warm)
    assert passed and arms[:4] == ["default", "stock, dropout 0, compiled", "stock, dropout 0", "paper"]
    assert [name for name, written in written_when_compiled.items() if not written] == [*arms[:2], "paper"]
    assert "no time for: tiny, batch of 1" in capsys.readouterr().out


@pytest.mark.parametrize(("switch", "fallback"), [("compile_muon", "Muon uncompiled"), ("compile", "uncompiled")])
def test_a_headline_arm_that_hangs_is_timed_with_less_compiled(options, monkeypatch, switch, fallback):
    def hangs(arm):
        return arm.name.startswith("default") and getattr(arm.execution, switch)

    passed, arms = run_speed(options, monkeypatch, hangs)
    assert not passed and arms[0] == f"default, {fallback}" and "paper" in arms


@pytest.mark.parametrize("is_warmed", [False, True])
def test_an_arm_is_timed_without_the_part_that_cannot_be_compiled(monkeypatch, is_warmed):
    fail = partial(throw, BackendCompilerFailed(throw, RuntimeError("no such kernel"), None))
    monkeypatch.setattr(kernels, "_compiled", lambda given: fail if given.__name__ == "_compute_fused" else given)
    arm = speed.list_jobs(SCALE)[0][1]
    monkeypatch.setitem(speed._failed_to_compile, arm.settings, set())
    if is_warmed:
        speed._warm([arm])
    timing = speed.time_arm(arm)
    assert timing["failed_to_compile"] == ["compile_loss"]
    assert timing["execution"] == replace(arm.execution, compile_loss=False)


def test_a_model_that_fails_or_hangs_while_it_is_timed_leaves_the_others(options, monkeypatch):
    outcomes = iter([partial(throw, RuntimeError("the loss is not finite")), partial(throw, Hang()), lambda: 5.0])
    monkeypatch.setattr(train, "_measure_speed", lambda _: next(outcomes)())
    ready = [train.Ready(model, InlineWorker(), None, None) for model in train.list_models(SCALE, None)]
    rows = {each.model.name: {} for each in ready}
    assert train._flops_per_second(ready, 1, rows) == {"bert": 5.0}
    assert "not finite" in rows["default"]["status"] and "out of time" in rows["paper"]["status"]
    assert [each.worker.is_closed for each in ready] == [True, True, False]
