import json
import re
import shlex
import shutil
import socket
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

import chinese_electra
from chinese_electra import doctor
from chinese_electra.cli.main import COMMANDS, app

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "chinese_electra", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and "pretrain" in result.stdout
    assert not imported & {"torch", "numpy", "pandas", "transformers"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_that_it_accepts(name):
    shown = CliRunner().invoke(app, [name, "--help"]).stdout
    example = re.search(r"(?s)Example: (.*?)\n\s*\n", shown)[1]
    _program, named, *arguments = shlex.split(re.sub(r"-\n\s+", "-", example).partition(" > ")[0])
    assert named == name
    typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_each_command_has_a_public_function():
    renamed = {"check-data": "check_data", "tasks": "list_tasks", "bench": "run_bench"}
    assert set(chinese_electra.__all__) == {"Predictor", "UserError", *(renamed.get(name, name) for name in COMMANDS)}
    assert set(chinese_electra.__all__) < set(dir(chinese_electra))
    for name in chinese_electra.__all__:
        assert callable(getattr(chinese_electra, name)) and getattr(chinese_electra, name).__doc__


def test_version():
    assert CliRunner().invoke(app, ["--version"]).stdout.strip() == chinese_electra.__version__


def test_a_malformed_assignment_is_blamed_on_its_own_flag():
    result = CliRunner().invoke(app, ["pipeline", "--corpus-set", "script", "--dry-run"])
    assert str(result.exception) == "--corpus-set script: expected key=value."


def test_doctor_reports_extras_data_and_problems(monkeypatch, tmp_path):
    monkeypatch.setattr("chinese_electra.common.machine.find_spec", lambda name: name != "ray")
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(tmp_path / "absent"))
    report = doctor()
    assert (report["extras"]["ray"], report["extras"]["onnx"]) == (False, True)
    assert "tnews" in report["data"]["downloadable"] and report["data"]["present"]
    assert any("CHINESE_ELECTRA_DATA" in problem for problem in report["problems"])
    shown = CliRunner().invoke(app, ["doctor"]).stdout
    assert "chinese-electra[ray]" in shown and f"auto is {report['precision']}" in shown and str(tmp_path) not in shown


@pytest.mark.slow
@pytest.mark.parametrize(("offline", "advice"), [("1", "HF_HUB_OFFLINE is set"), ("0", "HF_ENDPOINT selects a mirror")])
def test_a_hub_out_of_reach_is_reported_with_advice(run_cli, tmp_path, offline, advice):
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(f"第{row}条,{row % 2}\n" for row in range(30)), "utf-8")
    with socket.socket() as closed:  # bound, so that nothing else can be there, and not listening
        closed.bind(("127.0.0.1", 0))
        mirror = f"127.0.0.1:{closed.getsockname()[1]}"
        hub = {"HF_ENDPOINT": f"http://me:secret@{mirror}", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": offline}
        arguments = "finetune", "--model", "owner/model", "--train", tmp_path / "a.csv", "--out", tmp_path / "out"
        message = run_cli(*arguments, expect=2, env=hub | {"no_proxy": "127.0.0.1"}).stderr
    assert advice in message and mirror in message and "secret" not in message
    assert "give modelscope:owner/model" in message


@pytest.mark.slow
def test_a_cached_model_needs_no_hub_and_chinese_arguments_no_utf8_locale(run_cli, toy_pair, tmp_path):
    for part, name in (("discriminator", "models--me--x"), ("generator", "models--me--x-generator")):
        shutil.copytree(toy_pair / part, tmp_path / name / "snapshots" / ("1" * 40))
        (tmp_path / name / "refs").mkdir()
        (tmp_path / name / "refs" / "main").write_text("1" * 40)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        environment = ASCII_LOCALE | hub | {"no_proxy": "127.0.0.1"}
        result = run_cli("detect", "me/x", "中国", "--threshold", "0", "--json", env=environment)
    flags = json.loads(result.stdout)["flagged"]
    assert [flag["text"] for flag in flags] == ["中", "国"] and flags[0]["suggestions"]
    assert "Using the cached copy of me/x" in result.stderr
