"""GPU clusters often have a fixed image. `pretrain`, `export`, `finetune` and `bench` must run with what it has."""

import json
import os
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.processes import run_python
from tests.toy import TOY

IMAGE = {"torch", "transformers", "accelerate", "numpy", "pandas", "scikit-learn", "scipy", "pyarrow", "typer"}
IMAGE |= {"rich", "pyyaml", "jinja2", "tensorboard", "matplotlib"}
PURE_PYTHON_WHEELS = {"chardet"}
BROUGHT_BY_THE_IMAGE = {"filelock", "fsspec", "huggingface-hub", "psutil", "safetensors", "tokenizers"}
"""The only dependencies of `IMAGE` that the project may import itself. Others come and go between releases."""

# As `sitecustomize`, it also applies to any process that a command starts.
RESTRICTION = """
import builtins, sys

sys.modules.update(dict.fromkeys({absent}))  # None makes a module look uninstalled

def checked_import(name, globals=None, locals=None, fromlist=(), level=0, original=builtins.__import__):
    importer = (globals or {{}}).get("__name__", "")
    if importer.startswith("chinese_electra") and not level and name.partition(".")[0] in {indirect}:
        raise ModuleNotFoundError(f"{{importer}} imports {{name}}, which a fixed image may lack", name=name)
    return original(name, globals, locals, fromlist, level)

builtins.__import__ = checked_import
"""
RUN_COMMANDS = """
import json, runpy, sys

for command in json.loads(sys.argv[1]):
    sys.argv[1:] = command
    try:
        runpy.run_module("chinese_electra", run_name="__main__")
    except SystemExit as stop:
        assert not stop.code, command
"""


def with_dependencies(distributions):
    found, pending = set(), [(name, "") for name in distributions]
    while pending:
        name, extra = item = pending.pop()
        if item in found:
            continue
        found.add(item)
        try:
            requirements = map(Requirement, requires(name) or [])
        except PackageNotFoundError:
            continue
        for each in requirements:
            if not each.marker or each.marker.evaluate({"extra": extra}):
                pending += [(canonicalize_name(each.name), wanted) for wanted in ("", *each.extras)]
    return {name for name, _ in found}


@pytest.fixture(scope="module")
def run_on_image(tmp_path_factory):
    providers = {module: set(map(canonicalize_name, names)) for module, names in packages_distributions().items()}

    def modules_outside(distributions):
        return {module for module, names in providers.items() if not names & {"chinese-electra", *distributions}}

    absent = modules_outside(with_dependencies(IMAGE) | PURE_PYTHON_WHEELS) - {"__pycache__"}
    indirect = modules_outside(IMAGE | PURE_PYTHON_WHEELS | BROUGHT_BY_THE_IMAGE) - absent
    folder = tmp_path_factory.mktemp("fixed-image")
    (folder / "sitecustomize.py").write_text(RESTRICTION.format(absent=absent, indirect=indirect))
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return lambda *arguments: run_python("-c", *arguments, env={"PYTHONPATH": path}, cold=True)


def test_the_image_brings_what_the_project_counts_on():
    assert with_dependencies(IMAGE) >= BROUGHT_BY_THE_IMAGE


@pytest.mark.parametrize(
    ("module", "allowed"),
    [("yaml", True), ("filelock", True), ("xxhash", False), ("pydantic", False), ("tqdm", False)],
)
def test_only_listed_libraries_can_be_imported(run_on_image, module, allowed):
    result = run_on_image(f"__name__ = 'chinese_electra.example'; import {module}")
    assert (result.returncode == 0, "ModuleNotFoundError" in result.stderr) == (allowed, not allowed)


@pytest.mark.slow
def test_pretrain_export_finetune_and_bench_run_on_it(run_on_image, small_corpus, tmp_path):
    for split, numbers in (("train", range(40)), ("dev", range(40, 60)), ("test", range(60, 80))):
        rows = [f"{'很好' if number % 2 else '不好'}的第{number}个,{number % 2}" for number in numbers]
        (tmp_path / f"{split}.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
    files = {split: f"{split}.csv" for split in ("train", "dev", "test")}
    task = {"kind": "classification", "files": files, "settings": {"all": {"epochs": 1}}}
    (tmp_path / "mood.yaml").write_text(json.dumps(task))
    (tmp_path / "suite.yaml").write_text("description: A toy\nseeds: 1\ntasks: [{task: mood.yaml}]")

    run, export, tuned, bench = (tmp_path / name for name in ("run", "export", "tuned", "bench"))
    settings = [part for key, value in TOY.items() for part in ("--set", f"{key}={value}")]
    models = "--model", export / "discriminator", "--model", "baselines"
    commands = [
        ["pretrain", "--preset", "tiny", "--corpus", small_corpus, "--out", run, "--steps", "2", *settings],
        ["export", run, "--out", export],
        ["finetune", "--model", export, "--train", tmp_path / "train.csv", "--out", tuned, "--epochs", "1"],
        ["bench", "--suite", tmp_path / "suite.yaml", *models, "--out", bench, "--workers", "1"],
    ]
    result = run_on_image(RUN_COMMANDS, json.dumps(commands, default=str))
    assert result.returncode == 0, result.stderr
    assert (tuned / "model.safetensors").is_file()
    results = (bench / "results.csv").read_text("utf-8")
    assert "tf-idf" in results and "export" in results
