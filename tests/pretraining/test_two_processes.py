"""Over gloo: sharded Muon, the gradient sum of CUDA graphs, and a run that is watched, rescued and extended.

This file is also the processes' script.
"""

import os
import signal
import sys
from pathlib import Path

import pytest
import torch

from chinese_electra import UserError, pretrain
from chinese_electra.common.machine import has_extra
from chinese_electra.pretraining import muon
from chinese_electra.pretraining.checkpoints import checkpoint_folders
from chinese_electra.pretraining.run_folder import RUN_RECORD, read_scores
from chinese_electra.pretraining.scoring import Scorer
from tests.pretraining import scorers
from tests.pretraining.test_extension import make_sequence_bad
from tests.pretraining.test_watchers import mlflow_points
from tests.processes import run_in_two_processes
from tests.replay import replay_on_the_cpu
from tests.toy import TOY, assert_same_weights, before_step

# Three layers give stacks of 9, 3 and 1 matrices, none of which two processes share evenly.
SETTINGS = TOY | {"model.layers": 3, "steps": 5, "micro_batch": 2}


def train(corpus, out, **changes):
    pretrain(preset="tiny", recipe="fast", corpus=corpus, out=out, settings=SETTINGS | changes)


def train_and_stop(corpus, out):
    with (
        before_step(pytest.MonkeyPatch(), 1, lambda _: signal.raise_signal(signal.SIGTERM)),
        pytest.raises(KeyboardInterrupt),
    ):
        train(corpus, out, log_every=1)


def diverge_skip_and_extend(corpus, folder, **watching):
    """The bad sequence is the last of step 6's batch, so only the second process meets it."""
    options = {"preset": "tiny", "corpus": corpus, "out": folder / "rescued", **watching}
    options["settings"] = SETTINGS | {"steps": 10, "save_every": 4, "log_every": 1}
    with pytest.MonkeyPatch.context() as patch:
        make_sequence_bad(patch, 35)
        with pytest.raises(UserError, match="by step 6"):
            pretrain(**options)
        pretrain(**options, skip_bad_batches=True)
    pretrain(extend=folder / "rescued", steps=13, out=folder / "extended")


def in_each_process(corpus, folder):
    tracker = "mlflow" if has_extra("mlflow") else None
    watching = {"score_every": 5, "scorer": Scorer(len, scorers.step_as_score), "tracker": tracker}
    diverge_skip_and_extend(corpus, folder / "week", **watching)
    folder /= "switches"
    train(corpus, folder / "sharded")
    train(corpus, folder / "whole", shard_muon=False)
    for name in ("resumed", "moved"):
        train_and_stop(corpus, folder / name)
    train(corpus, folder / "resumed")
    replay_on_the_cpu(pytest.MonkeyPatch())
    train(corpus, folder / "graphed", cuda_graphs=True)


@pytest.fixture(scope="module")
def launched(small_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-processes")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    environment |= {"HOME": str(tmp_path_factory.mktemp("home")), "MLFLOW_DISABLE_TELEMETRY": "true"}
    run_in_two_processes("tests.pretraining.test_two_processes", small_corpus, folder, environment=environment)
    return folder


@pytest.mark.slow
def test_two_processes_skip_keep_score_track_and_extend_as_one_does(small_corpus, launched, tmp_path):
    diverge_skip_and_extend(small_corpus, tmp_path)
    rescued = launched / "week/rescued"
    assert RUN_RECORD.read(rescued)["skipped_batches"] == [{"from_step": 4, "to_step": 6, "sequences": 12}]
    assert RUN_RECORD.read(launched / "week/extended")["processes"] == 2
    assert_same_weights(launched / "week/extended", tmp_path / "extended", rtol=0, atol=1e-4)
    assert sorted(checkpoint_folders(rescued)) == list(range(1, 11))
    assert [line["score"] for line in read_scores(rescued)] == [5, 10]
    if has_extra("mlflow"):
        assert [step for step, _ in mlflow_points(rescued, "train/loss")] == list(range(1, 11))


@pytest.mark.slow
def test_sharded_muon_and_graphs_change_no_update_and_resume_on_any_number_of_processes(small_corpus, launched):
    runs = launched / "switches"
    assert "result" not in RUN_RECORD.read(runs / "moved")
    train(small_corpus, runs / "moved")

    executions = {run.name: RUN_RECORD.read(run)["execution"] for run in runs.iterdir()}
    assert {name for name, each in executions.items() if each["shard_muon"]} == {"sharded", "resumed", "graphed"}
    assert executions["graphed"]["cuda_graphs"]
    assert_same_weights(runs / "resumed", runs / "sharded")
    for name in ("whole", "moved", "graphed"):
        assert_same_weights(runs / name, runs / "sharded", rtol=0, atol=2e-5)


@pytest.mark.parametrize("processes", [2, 3, 8, 32])
def test_the_shares_of_any_number_of_processes_make_up_the_stack(monkeypatch, processes):
    def as_rank(rank, matrices, sent):
        def all_gather(places, own):
            sent[rank] = own
            for sender, share in sent.items():
                places[sender].copy_(share)

        monkeypatch.setattr(muon.distributed, "get_rank", lambda: rank)
        monkeypatch.setattr(muon.distributed, "all_gather", all_gather)
        return muon._across_processes(torch.neg, matrices)

    monkeypatch.setattr(muon.distributed, "get_world_size", lambda: processes)
    for count in range(1, 38):
        matrices, sent = torch.arange(count * 6.0).view(count, 2, 3), {}
        *_, last = (as_rank(rank, matrices, sent) for rank in range(processes))
        assert last.equal(-matrices)
        assert len(sent[0]) == -(-count // processes)


if __name__ == "__main__":
    in_each_process(*map(Path, sys.argv[1:]))
