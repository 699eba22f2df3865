import sys
from pathlib import Path

import pytest

# The helpers here are imported by their own names, also in child processes: some libraries install a package `tests`.
sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    """Write a file. Its default name says nothing of its format."""
    folder = tmp_path_factory.mktemp("inputs")

    def save(content, name="data"):
        path = folder / name
        path.unlink(missing_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
