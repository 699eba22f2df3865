import pytest
import torch

from chinese_electra.pretraining import autotune
from chinese_electra.pretraining.step import Execution, Stepper
from tests.replay import TapeRecorder, replay_on_the_cpu
from tests.toy import SPECIAL, random_rows, toy_objective, toy_settings


class FailsTheSecondTime(TapeRecorder):
    def record(self, run):
        recorded = super().record(run)
        if self.recordings == 2:
            raise RuntimeError("operation not permitted when stream is capturing")
        return recorded


class ReplaysNothing(TapeRecorder):
    def record(self, run):
        return lambda: None, run()


def train(settings, graphs, precision="fp32"):
    """Six rows go as four and two, so the second graph is captured with the first's gradients waiting."""
    stepper = Stepper(toy_objective(settings), settings, Execution(precision, 4, cuda_graphs=graphs), SPECIAL)
    metrics = [stepper.step(random_rows(first=step), step) for step in (100, 101, 102)]
    return stepper, (metrics, stepper.objective.state_dict())


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "precision"), [("fast", "fp32"), ("paper", "fp16")])
def test_replayed_updates_are_the_plain_ones(monkeypatch, recipe, precision):
    replay_on_the_cpu(monkeypatch)
    monkeypatch.setenv("CHINESE_ELECTRA_ONEDNN", "0")
    settings = toy_settings(recipe, dropout=0.1)
    (_, plain), (stepper, replayed) = (train(settings, graphs, precision) for graphs in (False, True))
    assert stepper.execution.cuda_graphs and stepper._graphs._recorder.recordings == 2
    torch.testing.assert_close(replayed, plain, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("recorder", [FailsTheSecondTime, ReplaysNothing])
def test_a_failed_or_wrong_capture_costs_only_a_warning(monkeypatch, capsys, recorder):
    replay_on_the_cpu(monkeypatch, recorder)
    (_, plain), (stepper, fallen_back) = (train(toy_settings(), graphs) for graphs in (False, True))
    assert not stepper.execution.cuda_graphs
    assert capsys.readouterr().err.count("CUDA graphs do not work here") == 1
    torch.testing.assert_close(fallen_back, plain, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("recorder", "changes", "used"),
    [
        (TapeRecorder, {}, True),
        (ReplaysNothing, {}, False),
        (TapeRecorder, {"activation_checkpointing": True}, False),
        (TapeRecorder, {"detection.training": "two-stage"}, False),
    ],
)
def test_a_run_records_graphs_only_if_they_work(monkeypatch, recorder, changes, used):
    replay_on_the_cpu(monkeypatch, recorder)
    settings = toy_settings(cuda_graphs=True, **changes)
    assert autotune.autotune(toy_objective(settings), settings, torch.device("cpu"), 1).execution.cuda_graphs == used


@pytest.mark.parametrize(("rows", "wanted"), [(8, True), (128, False)])
def test_graphs_are_chosen_for_a_micro_batch_with_little_work(rows, wanted):
    settings = toy_settings(seq_len=512, **{"model.hidden": 768})
    assert autotune.wants_graphs(settings, Execution("bf16", rows), torch.device("cuda")) == wanted
