"""Whether a score is on text that the model's corpus was cleared of."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chinese_electra.corpus.clearance import file_key

Origins = Sequence[Path | str]
"""The files that a split was read from, or the key of a built-in one."""


def is_cleared(origins: Origins, cleared_of: Mapping[str, str] | Sequence[str] | None) -> bool:
    """`cleared_of` is a corpus's record, or the keys of it that a model's config holds."""
    if not origins or not cleared_of:
        return False
    return all(
        origin in cleared_of if isinstance(origin, str) else origin.is_file() and file_key(origin) in cleared_of
        for origin in origins
    )


def is_marked(result: Mapping[str, Any]) -> bool:
    """For a result of `finetune` or `bench`: one of our models, on a split that it may have seen in pretraining.

    A model or result without a record is marked too, since nothing shows that it was cleared.
    """
    return result.get("pretraining") is not None and not result.get("cleared")
