"""The wheel, unpacked outside the checkout, knows everything that the checkout does."""

import json
import subprocess
import sys
import zipfile

from chinese_electra.common.paths import SHIPPED_TINY, shipped_files
from chinese_electra.common.resolver import locate_model
from tests.manual.pages import ROOT

FOLDERS = ["corpora", *(f"benchmarks/{name}" for name in ("tasks", "suites", "studies", "claims", "published"))]
LISTING = f"""
import json, chinese_electra
from chinese_electra.common.paths import shipped_files
from chinese_electra.common.resolver import locate_model
listed = [list(shipped_files(each)) for each in {FOLDERS}]
print(json.dumps([chinese_electra.__file__, listed, locate_model("{SHIPPED_TINY}")]))
"""


def test_the_wheel_carries_the_code_templates_recipes_and_model(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
        names = set(wheel.namelist())
    ours = [path for path in (ROOT / "chinese_electra").rglob("*.*") if path.suffix != ".pyc"]
    assert {path.relative_to(ROOT).as_posix() for path in ours} <= names and "chinese_electra/py.typed" in names
    found = subprocess.run([sys.executable, "-c", LISTING], cwd=tmp_path, capture_output=True, check=True)
    home, listed, (model, fingerprint) = json.loads(found.stdout)
    assert home.startswith(str(tmp_path))
    assert model.startswith(str(tmp_path)) and fingerprint == locate_model(ROOT / SHIPPED_TINY)[1]
    assert listed == [list(shipped_files(folder)) for folder in FOLDERS]
