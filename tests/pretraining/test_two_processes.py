"""Sharded Muon, and the gradient sum that goes with CUDA graphs, over gloo. This file is also the processes' script."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from chinese_electra import pretrain
from chinese_electra.pretraining import muon
from chinese_electra.pretraining.run_folder import RUN_RECORD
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


def in_each_process(corpus, folder):
    train(corpus, folder / "sharded")
    train(corpus, folder / "whole", shard_muon=False)
    for name in ("resumed", "moved"):
        train_and_stop(corpus, folder / name)
    train(corpus, folder / "resumed")
    replay_on_the_cpu(pytest.MonkeyPatch())
    train(corpus, folder / "graphed", cuda_graphs=True)


@pytest.mark.slow
def test_sharded_muon_and_graphs_change_no_update_and_resume_on_any_number_of_processes(small_corpus, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", "tests.pretraining.test_two_processes"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    subprocess.run(
        [*launcher, small_corpus, tmp_path], check=True, env=os.environ | loopback, cwd=Path(__file__).parents[2]
    )
    assert "result" not in RUN_RECORD.read(tmp_path / "moved")
    train(small_corpus, tmp_path / "moved")

    executions = {run.name: RUN_RECORD.read(run)["execution"] for run in tmp_path.iterdir()}
    assert {name for name, each in executions.items() if each["shard_muon"]} == {"sharded", "resumed", "graphed"}
    assert executions["graphed"]["cuda_graphs"]
    assert_same_weights(tmp_path / "resumed", tmp_path / "sharded")
    for name in ("whole", "moved", "graphed"):
        assert_same_weights(tmp_path / name, tmp_path / "sharded", rtol=0, atol=2e-5)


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
