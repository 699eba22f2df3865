"""Where files are: paths that users give, files that ship with the package, and task data."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from chinese_electra.common.errors import require_choice

Name = TypeVar("Name", bound=str | Path)

DATA_VARIABLE = "CHINESE_ELECTRA_DATA"
CACHE_VARIABLE = "CHINESE_ELECTRA_CACHE"
SHIPPED_MINI = "checkpoints/chinese-electra-mini"
SHIPPED_TINY = "checkpoints/chinese-electra-tiny"
SHIPPED_MODELS = SHIPPED_MINI, SHIPPED_TINY
_PACKAGE = Path(__file__).resolve().parent.parent


def one_or_many(given: Name | Iterable[Name]) -> list[Name]:
    """Accept one name or several. A string counts as one name, not as a sequence of characters."""
    return [given] if isinstance(given, str | Path) else list(given)


def user_path(given: str | Path) -> Path:
    """Expand `~`, which no shell does for a call from Python or for `--out=~/run`."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 (pathlib's raises on a name such as ~$draft.txt)


def shipped_path(relative: str) -> Path:
    """A path given from the root of the repository. A wheel keeps those files inside the package."""
    return (_PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent) / relative


def model_path(given: str | Path) -> Path:
    """Like `user_path`, but finds the shipped models from any working directory."""
    path = user_path(given)
    is_shipped = any(map(path.is_relative_to, SHIPPED_MODELS))
    return shipped_path(str(path)) if is_shipped and not path.exists() else path


def shipped_files(folder: str) -> dict[str, Path]:
    """Map names to files for a folder such as `corpora` or `benchmarks/tasks`."""
    return {path.stem: path for path in sorted(shipped_path(folder).glob("*.yaml"))}


def find_yaml(what: str, folder: str, name_or_path: str | Path) -> Path:
    """Resolve a shipped name, or pass through the path of a user's own YAML file."""
    if Path(name_or_path).suffix.lower() in (".yaml", ".yml"):
        return user_path(name_or_path)
    files = shipped_files(folder)
    require_choice(what, str(name_or_path), files)
    return files[str(name_or_path)]


def data_folder() -> Path | None:
    return user_path(folder) if (folder := os.environ.get(DATA_VARIABLE)) else None


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "chinese-electra")
    return user_path(os.environ.get(CACHE_VARIABLE) or default)


def download_folder() -> Path:
    """Where tasks' data is downloaded to."""
    return cache_folder() / "tasks"
