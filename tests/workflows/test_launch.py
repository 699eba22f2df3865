"""Stopping the pipeline while its launcher trains in two processes."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from unittest.mock import Mock

import psutil
from torch.distributed.elastic.multiprocessing.api import PContext

from chinese_electra.pretraining.checkpoints import saved_step
from chinese_electra.pretraining.run_folder import logged_step
from chinese_electra.workflows.torchrun import TIME_TO_SAVE_VARIABLE, allow_time_to_save
from tests.toy import TOY

LAUNCH = f"""
import sys
from chinese_electra.common.errors import Interrupted
from chinese_electra.workflows.launch import launch_pretraining
options = dict(preset="tiny", corpus=sys.argv[1], out=sys.argv[2], steps=100000, save_every=100000)
try:
    launch_pretraining(options, {TOY}, 2, None)
except Interrupted as stop:
    sys.exit(stop.exit_status)
"""


@contextmanager
def training(corpus, run):
    """Yield the launching process, and all that it started, once they have taken some steps."""
    first, family = logged_step(run), []
    with subprocess.Popen([sys.executable, "-c", LAUNCH, corpus, run]) as process:
        try:
            while logged_step(run) < first + 10:
                assert process.poll() is None
                time.sleep(0.2)
            family = psutil.Process(process.pid).children(recursive=True)
            yield process, family
        finally:
            for member in (process, *family):
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def test_ctrl_c_saves_and_sigkill_leaves_no_process_behind(small_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    with training(small_corpus, tmp_path) as (process, _):
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    assert saved_step(tmp_path) >= 10

    with training(small_corpus, tmp_path) as (process, family):
        assert len(family) >= 3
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
