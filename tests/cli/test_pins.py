"""Users and CI get one set of versions, and it satisfies pyproject.toml."""

import os
import subprocess
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PINS = ROOT / "scripts" / "constraints.txt"


def test_every_dependency_is_pinned_within_its_bounds():
    lines = [line.split("==") for line in PINS.read_text().splitlines() if not line.startswith("#")]
    pins = {canonicalize_name(name): version for name, version in lines}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    for wanted in map(Requirement, [*project["dependencies"], *extras]):
        if wanted.name != "torch":
            assert pins[canonicalize_name(wanted.name)] in wanted.specifier


def test_set_up_installs_the_pinned_versions_and_again_when_they_change(tmp_path):
    pins, log, programs = tmp_path / "my pins.txt", tmp_path / "pip.log", tmp_path / "venv" / "bin"
    programs.mkdir(parents=True)
    for name in ("python", "pip"):
        (programs / name).write_text(f'#!/usr/bin/env bash\n[ "$2" != pip ] || echo "$*" >> {log}\n')
        (programs / name).chmod(0o755)

    def installs(before=""):
        command = ["bash", "-euc", f"source scripts/setup.sh; {before} set_up"]
        environment = os.environ | {"CHINESE_ELECTRA_VENV": str(programs.parent)}
        subprocess.run(command, cwd=ROOT, env=environment, check=True, capture_output=True)
        return log.read_text().splitlines()

    pins.write_text("rich==15.0.0\n")
    assert f"--constraint {PINS} --editable" in installs()[0]
    assert len(installs()) == 1
    assert f"--constraint {pins} --editable" in installs(f"PINS='{pins}';")[1]
