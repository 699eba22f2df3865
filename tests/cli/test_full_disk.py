"""A full disk gives one message. A limit on the size of files stands in for it, as does /dev/full for the output."""

import resource
import subprocess
import sys

import pytest

from chinese_electra import UserError, finetune
from tests.tasks import toy

PROGRAM = """
import threading
from chinese_electra.cli import main

def fail():
    raise {error}

def command(prog_name):
    writer = threading.Thread(target=fail)
    writer.start()
    writer.join()
    fail()

main.app = command
main.main()
"""


@pytest.mark.parametrize(
    ("error", "said"),
    [
        ('OSError(28, "No space left on device", "from", None, "to")', "Error: to: the disk is full."),
        ('Exception("I/O error: No space left on device (os error 28)")', "Error: the disk is full."),
        ('RuntimeError("unexpected pos") from OSError(122, "Disk quota exceeded")', "Error: the disk is full."),
        ('RuntimeError("a fault of our own")', None),
    ],
)
def test_whichever_library_or_thread_meets_it(error, said):
    result = subprocess.run([sys.executable, "-c", PROGRAM.format(error=error)], capture_output=True, text=True)
    if said:
        assert result.returncode == 2 and result.stderr.startswith(said) and result.stderr.count("\n") == 1
    else:
        assert result.returncode == 1 and "Traceback" in result.stderr


def test_output_that_cannot_be_written_is_reported():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [sys.executable, "-m", "chinese_electra", "--version"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2 and result.stderr.count("\n") == 1 and "the disk is full" in result.stderr


def test_a_model_that_does_not_fit_is_reported_and_the_same_call_then_finishes(tmp_path):
    model, train = toy.save_model(tmp_path / "model"), toy.write_lines(tmp_path / "a.jsonl", toy.reviews(20))
    options = {"train": train, "out": tmp_path / "out", "epochs": 1, "baselines": False}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(UserError, match="out could not be written: the disk is full"):
            finetune(model, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "metrics" in finetune(model, **options) and (tmp_path / "out/model.safetensors").stat().st_size > 50_000
