"""Repair documents, and drop those that are not worth training on, each under a named reason.

    build_overlap_index(evaluation_sets(settings), index)   # once; a file that is written whole or not at all
    cleaner = Cleaner(settings, index)                      # in each worker
    kept = cleaner.clean(documents, drops, trims)

Every document ends up either in `kept`, in order, or in `drops`. The optional `trims`, a second `DropLog`, receives
what is cut out of documents that are kept. What happens to a document never depends on the others in the call.
`CleaningSettings` also holds the settings of `corpus.dedup`.
"""

from chinese_electra.corpus.cleaning.cleaner import Cleaner
from chinese_electra.corpus.cleaning.overlap import build_overlap_index, evaluation_sets
from chinese_electra.corpus.cleaning.settings import CleaningSettings

__all__ = ["Cleaner", "CleaningSettings", "build_overlap_index", "evaluation_sets"]
