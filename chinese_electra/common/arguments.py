"""How the public functions read the names and paths that they are given."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

Name = TypeVar("Name", bound=str | Path)


def one_or_many(given: Name | Iterable[Name]) -> list[Name]:
    """A string is one name, and not a sequence of one-letter names."""
    return [given] if isinstance(given, str | Path) else list(given)


def user_path(given: str | Path) -> Path:
    """`~` is the home folder, also where no shell has said so: from Python, and in `--out=~/run`."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 (pathlib's raises on a name such as ~$draft.txt)
