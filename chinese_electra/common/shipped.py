"""Find the files of `corpora/`, `benchmarks/` and `checkpoints/`, in an installed wheel or in a checkout."""

from pathlib import Path

from chinese_electra.common.arguments import user_path
from chinese_electra.common.errors import require_choice

SHIPPED_MODEL = "checkpoints/chinese-electra-tiny"
_PACKAGE = Path(__file__).resolve().parent.parent


def shipped_path(relative: str) -> Path:
    return (_PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent) / relative


def model_path(given: str | Path) -> Path:
    """The shipped model has the same name in any working folder, where it would otherwise pass for a hub name."""
    path = user_path(given)
    return shipped_path(str(path)) if path.is_relative_to(SHIPPED_MODEL) and not path.exists() else path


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
