"""One module for each kind of task: how it is read, encoded, decoded, scored and checked."""

from chinese_electra.common.errors import require_choice
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.kinds.choice import Choice
from chinese_electra.tasks.kinds.classification import Classification
from chinese_electra.tasks.kinds.mrc import Mrc
from chinese_electra.tasks.kinds.ner import Ner

# From the most specific to the least: a file is of the first kind that recognises it.
KINDS: dict[str, Kind] = {kind.name: kind for kind in (Choice(), Mrc(), Ner(), Classification())}


def find_kind(name: str) -> Kind:
    require_choice("kind", name, sorted(KINDS))
    return KINDS[name]


def detect_kind(file: DataFile) -> Kind:
    return next(kind for kind in KINDS.values() if kind.recognises(file))
