"""A forked process must behave as a new interpreter does, since other tests rely on it to stand for one."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from chinese_electra import UserError
from tests.processes import run_python

REPORT = "import os, sys; print(os.getcwd(), os.environ['词'], sys.argv); os.write(2, b'note'); "
HAS_TORCH = "'torch' in __import__('sys').modules"


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(2)", 2), ("os.kill(os.getpid(), 9)", -9)])
def test_output_status_folder_and_environment_are_a_new_interpreters(ending, status, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "-c", f"{REPORT}sys.stdout.flush(); {ending}", "中国", 3
    forked, cold = (run_python(*command, env={"词": "语"}, cold=cold) for cold in (False, True))
    assert vars(forked) == vars(cold)
    assert (forked.returncode, forked.stderr) == (status, "note")


def test_an_uncaught_error_leaves_a_traceback():
    result = run_python("-c", "1 / 0")
    assert result.returncode == 1 and "Traceback" in result.stderr and "ZeroDivisionError" in result.stderr


def test_a_variable_read_at_import_gets_a_new_interpreter():
    assert run_python("-c", f"print({HAS_TORCH})").stdout == "True\n"
    assert run_python("-c", f"print({HAS_TORCH})", env={"HF_HOME": "elsewhere"}).stdout == "False\n"


@pytest.mark.parametrize(
    ("initializer", "forked"),
    [(UserError, True), (int, False), pytest.param(UserError, False, marks=pytest.mark.cold_start)],
    ids=["the project's pool", "a test's own pool", "a cold start"],
)
def test_only_the_projects_workers_are_forked(initializer, forked, monkeypatch):
    monkeypatch.setenv("WORD", "set late")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer) as pool:
        assert pool.submit(eval, HAS_TORCH).result() == forked
        assert pool.submit(os.getenv, "WORD").result() == "set late"
