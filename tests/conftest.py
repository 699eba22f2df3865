import multiprocessing
import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

from tests.processes import forked_or_spawned_process, run_python

# Tests hold results to a CPU's bit-for-bit repeatability. `benchmarks.speed.gpu` checks a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime themselves

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SLOW = re.compile(r"manual/test_examples\.py|/test_page\.py|/test_wheel\.py|::test_(ray|transformers_4)_")
"""Tests that run the manual's examples, or need a browser, a wheel, Ray or Transformers 4. Others carry the marker."""


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out by `scripts/test.sh --quick`")
    config.addinivalue_line("markers", "cold_start: its worker processes are really spawned, not forked from a server")


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW.search(item.nodeid):
            item.add_marker(pytest.mark.slow)
    # The workflows' few tests are the longest. Left to the end, they would keep one process busy alone.
    items.sort(key=lambda item: item.path.parent.name != "workflows")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """The project's workers come from the fork server of `tests.processes`. As a hook, it covers all fixtures."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("cold_start"):
            patch.setattr(multiprocessing.get_context("spawn"), "Process", forked_or_spawned_process)
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def no_task_downloads(tmp_path_factory):
    """No test, nor any process that it starts, downloads a task or sees the user's cache of them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHINESE_ELECTRA_OFFLINE", "1")
        patch.setenv("CHINESE_ELECTRA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def exports_reload_in_this_process():
    """A new process costs seconds, and many tests export. Yields the real thing, for those that test it."""
    from chinese_electra.release import stock_reload, verify

    real = verify.reload_in_new_process
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verify, "reload_in_new_process", stock_reload.first_mismatch)
        yield real


@pytest.fixture(scope="session")
def shared_data():
    """The real corpora and tasks, which may not be redistributed with the project."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CHINESE_ELECTRA_TEST_DATA", default))
    if not folder.is_dir():
        reason = "the real test data is absent: set CHINESE_ELECTRA_TEST_DATA"
        (pytest.fail if os.environ.get("CHINESE_ELECTRA_REQUIRE_TEST_DATA") else pytest.skip)(reason)
    return folder


@pytest.fixture(scope="session")
def run_cli():
    """Run the program in a process of its own and check its exit status. `env` and `cold` are `run_python`'s."""

    def run(*arguments, expect=0, env=None, cold=False):
        result = run_python("-m", "chinese_electra", *arguments, env=env, cold=cold)
        assert result.returncode == expect, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def small_corpus(tmp_path_factory):
    """Real text, stored without `prepare`, so that pretraining's tests stand on the format alone."""
    from tests.toy import write_text_corpus

    return write_text_corpus(tmp_path_factory.mktemp("small-corpus"))


@pytest.fixture(scope="session")
def toy_run(small_corpus, tmp_path_factory):
    """With checkpoints at steps 3 and 6. Read it, and change only a copy."""
    from chinese_electra import pretrain
    from tests.toy import TOY

    run = tmp_path_factory.mktemp("toy-run")
    pretrain(preset="tiny", corpus=small_corpus, out=run, steps=6, save_every=3, settings=TOY)
    return run


@pytest.fixture(scope="session")
def toy_pair(toy_run, tmp_path_factory):
    from chinese_electra import export

    out = tmp_path_factory.mktemp("toy-pair")
    export(toy_run, out=out)
    return out
