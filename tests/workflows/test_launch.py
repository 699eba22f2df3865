"""Stopping the pipeline while its launcher trains."""

import shlex
import signal
import sys
import time
from contextlib import contextmanager, suppress
from unittest.mock import Mock

import psutil
import pytest
from torch.distributed.elastic.multiprocessing.api import PContext

from chinese_electra.pretraining.checkpoints import saved_step
from chinese_electra.pretraining.run_folder import logged_step
from chinese_electra.workflows.launch import local_launcher
from chinese_electra.workflows.torchrun import TIME_TO_SAVE_VARIABLE, allow_time_to_save
from tests.processes import ForkedProcess
from tests.toy import TOY
from tests.workflows.children import launch_long_run


@contextmanager
def training(corpus, run, processes, launcher=None):
    """Yield the launching process, and all that it started, once they have taken some steps."""
    process, family = ForkedProcess(target=launch_long_run, args=(corpus, run, TOY, processes, launcher)), []
    process.start()
    try:
        while logged_step(run) < 10:
            assert process.is_alive()
            time.sleep(0.2)
        family = psutil.Process(process.pid).children(recursive=True)
        yield process, family
    finally:
        for member in (process, *family):
            with suppress(psutil.NoSuchProcess):
                member.kill()


@pytest.fixture(autouse=True)
def gloo_on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")


@pytest.mark.slow
def test_ctrl_c_saves(small_corpus, tmp_path):
    with training(small_corpus, tmp_path, 2) as (process, _):
        psutil.Process(process.pid).send_signal(signal.SIGINT)
        process.join(120)
        assert process.exitcode == 130
    assert saved_step(tmp_path) >= 10


@pytest.mark.slow
def test_sigkill_leaves_neither_torchrun_nor_its_worker_behind(small_corpus, tmp_path):
    with training(small_corpus, tmp_path, 1, shlex.join(local_launcher(1))) as (process, family):
        assert len(family) >= 2
        process.kill()
        _, alive = psutil.wait_procs(family, timeout=60)
        assert [member for member in alive if member.status() != psutil.STATUS_ZOMBIE] == []


def test_workers_get_time_to_save_where_torchrun_does_not_read_the_variable(monkeypatch):
    monkeypatch.setattr(PContext, "close", PContext.close)  # so that it is put back
    monkeypatch.delenv(TIME_TO_SAVE_VARIABLE, raising=False)
    allow_time_to_save()
    workers = Mock(_tail_logs=[])
    PContext.close(workers, signal.SIGTERM)  # as torch 2.11 answers a signal
    PContext.close(workers)  # and a worker's failure
    assert [call.kwargs["timeout"] for call in workers._close.call_args_list] == [280, 30]
