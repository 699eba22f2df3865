import os
import subprocess
from pathlib import Path

import pytest

from chinese_electra.cli.main import app
from chinese_electra.workflows import side_by_side
from tests.workflows.children import run_lane_verifying_in_process

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


@pytest.fixture(autouse=True)
def lanes_verify_their_exports_in_process(monkeypatch):
    monkeypatch.setattr(side_by_side, "_run_lane", run_lane_verifying_in_process)


@pytest.fixture
def stand_in(tmp_path):
    """Write a shell program into a folder, and return a PATH that finds it first."""

    def write(name, body, folder=tmp_path / "stand-ins"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (folder / name).chmod(0o755)
        return f"{folder}{os.pathsep}{os.environ['PATH']}"

    return write


@pytest.fixture
def venv(tmp_path_factory, tmp_path, stand_in, monkeypatch):
    """An environment for the scripts, in which pip installs nothing and `chinese-electra` prints its arguments."""
    folder = tmp_path_factory.mktemp("venv")
    stand_in("pip", "", folder / "bin")
    stand_in("python", "", folder / "bin")
    stand_in("chinese-electra", r'''printf '%s\n' "$@"''', folder / "bin")
    monkeypatch.setenv("CHINESE_ELECTRA_VENV", str(folder))
    monkeypatch.delenv("CHINESE_ELECTRA_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def command_of(venv):
    """Run one of scripts/, and return the arguments that it gives `chinese-electra`."""

    def run(name, *arguments):
        result = subprocess.run(["bash", SCRIPTS / name, *map(str, arguments)], capture_output=True, encoding="utf-8")
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


@pytest.fixture
def script(command_of, capsys):
    """Run a script's command in this process, which has already imported torch. Return its `out` and `err`."""

    def run(name, *arguments):
        capsys.readouterr()
        assert not app(command_of(name, *arguments), standalone_mode=False)  # an exit status, if any
        return capsys.readouterr()

    return run
