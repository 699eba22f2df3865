"""Print a benchmark's rows, and store them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from chinese_electra.common.storage import write_text


def report(rows: Sequence[Mapping[str, object]], out: Path | None) -> None:
    print(pd.DataFrame(rows).to_string(index=False, na_rep=""), flush=True)
    if out:
        store(rows, out)


def store(rows: Sequence[Mapping[str, object]], out: Path) -> None:
    """Whole or not at all, so that a benchmark which is killed keeps its last table."""
    write_text(out, pd.DataFrame(rows).to_csv(index=False))
