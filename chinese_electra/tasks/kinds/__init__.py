"""One module for each kind of task: how it is read, encoded, decoded, scored and checked."""

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.kinds.choice import Choice
from chinese_electra.tasks.kinds.classification import Classification
from chinese_electra.tasks.kinds.mrc import Mrc
from chinese_electra.tasks.kinds.multilabel import Multilabel
from chinese_electra.tasks.kinds.ner import Ner
from chinese_electra.tasks.kinds.regression import Regression

# From the most specific to the least: a file is of the first kind that recognises it.
KINDS: dict[str, Kind] = {
    kind.name: kind for kind in (Choice(), Mrc(), Ner(), Multilabel(), Regression(), Classification())
}


def find_kind(name: str) -> Kind:
    require_choice("kind", name, sorted(KINDS))
    return KINDS[name]


def detect_kind(file: DataFile) -> Kind:
    return next(kind for kind in KINDS.values() if kind.recognises(file))


def choose_kind(name: str | None, file: DataFile) -> Kind:
    """The kind that the user named, or else the one that `file` looks like."""
    kind = find_kind(name) if name else detect_kind(file)
    if file.label_separators and "label_separator" not in kind.task_keys:
        raise UserError(f"--label-separator does not apply to the kind {kind.name}. Leave it out, or change --kind.")
    return kind
