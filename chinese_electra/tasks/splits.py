"""Carve a dev split, or a slice, out of a list of examples. Both ignore the training seed, so runs stay comparable."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.tasks.kinds.base import Kind

DEV_SHARE = 0.1
_SMALLEST_STRATUM = 5


def _shuffle_key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def hold_out(
    kind: Kind, examples: Sequence[Any], origin: str, *, near_copies: bool = True
) -> tuple[list[Any], list[Any]]:
    """A tenth of each stratum; very small ones share a tenth among them. Copies of a text stay on one side.

    With `near_copies`, so do those that differ only in spacing, punctuation, case, width or the order of a pair.
    """
    strata: dict[str, str] = {}
    first_spellings: dict[str, str] = {}
    group_of = []
    for example in examples:
        text = kind.group(example)
        group_of.append(first_spellings.setdefault(kind.near_copy_key(example), text) if near_copies else text)
        strata.setdefault(group_of[-1], kind.stratum(example))
    members = defaultdict(list)
    for group in sorted(strata, key=_shuffle_key):
        members[strata[group]].append(group)
    held: set[str] = set()
    spare = []
    for groups in members.values():
        if len(groups) >= _SMALLEST_STRATUM:
            held.update(groups[: max(round(len(groups) * DEV_SHARE), 1)])
        elif len(groups) > 1:
            spare.append(groups)
    count = max(round(sum(map(len, spare)) * DEV_SHARE), 0 if held else 2)
    held.update(groups[0] for groups in spare[:count])
    if not held:
        raise UserError(
            f"{origin} has too few distinct examples ({len(strata)}) to spare any. Add more, or give --dev."
        )
    train = [example for example, group in zip(examples, group_of, strict=True) if group not in held]
    return train, [example for example, group in zip(examples, group_of, strict=True) if group in held]


def take(examples: Sequence[Any], count: int) -> list[Any]:
    """A fixed random sample in the original order: files are often sorted by label."""
    chosen = sorted(range(len(examples)), key=lambda index: _shuffle_key(str(index)))[:count]
    return [examples[index] for index in sorted(chosen)]
