"""Settle, once for each corpus, which evaluation text is kept out of it."""

from collections.abc import Sequence
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.common.progress import say
from chinese_electra.corpus.cleaning import CleaningSettings, build_overlap_index, evaluation_sets
from chinese_electra.corpus.cleaning.benchmarks import named_sets
from chinese_electra.corpus.cleaning.overlap import read_clearance
from chinese_electra.corpus.clearance import Clearance
from chinese_electra.corpus.stages.filtering import has_cleaned, overlap_index
from chinese_electra.corpus.store import Corpus

_NAMES_SHOWN = 6


def begin_clearing(settings: CleaningSettings | None, more_files: Sequence[Path], work: Path) -> Clearance | None:
    """Index the evaluation text before any other work, so that the corpus keeps this list however long it takes.

    Return what it will be cleared of, or None if its cleaning began without a record.
    """
    if settings is None or not settings.remove_benchmark_overlap:
        return {}
    index = overlap_index(work)
    if not index.exists() and not has_cleaned(work):
        build_overlap_index(evaluation_sets(settings, more_files), index)
    if cleared_of := read_clearance(index) if index.exists() else None:
        say(f"Keeping out the text of {_listed(list(cleared_of.values()))}.")
    return cleared_of


def check_clearing(settings: CleaningSettings | None, more_files: Sequence[Path], corpus: Corpus) -> None:
    """A finished corpus stays as it is when more tasks appear, but a file that was named must be in its record."""
    cleared_of = corpus.cleared_of
    if settings is None or cleared_of is None:
        return
    if changed := [each.name for each in named_sets(settings) if each.key not in cleared_of]:
        raise UserError(
            f"{corpus.folder} holds a corpus that was not cleared of {_listed(changed)}, which `benchmarks` now holds. "
            "Nothing was changed. Use another --out, or add --overwrite to replace it."
        )
    if later := [each.name for each in evaluation_sets(settings, more_files) if each.key not in cleared_of]:
        say(f"Warning: {corpus.folder} was not cleared of {_listed(later)}. Scores on those will be marked.")


def _listed(names: Sequence[str]) -> str:
    more = f", and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    what = "1 evaluation set" if len(names) == 1 else f"{len(names):,} evaluation sets"
    return f"{what} ({', '.join(names[:_NAMES_SHOWN])}{more})"
