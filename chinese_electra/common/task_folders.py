"""Where benchmark files lie: the user's own folder of them, and the cache of those that were downloaded."""

import os
from pathlib import Path

from chinese_electra.common.arguments import user_path

DATA_VARIABLE = "CHINESE_ELECTRA_DATA"
CACHE_VARIABLE = "CHINESE_ELECTRA_CACHE"


def data_folder() -> Path | None:
    return user_path(folder) if (folder := os.environ.get(DATA_VARIABLE)) else None


def download_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "chinese-electra")
    return user_path(os.environ.get(CACHE_VARIABLE) or default) / "tasks"
