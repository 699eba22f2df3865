"""A task made from a user's own labelled file."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.readers.columns import Columns, fold
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import quote
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.kinds import detect_kind, find_kind
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.task_data import BY_FLAG, hold_out, require_plain_classes
from chinese_electra.tasks.task_file import TaskSpec
from chinese_electra.text.letters import text_key

_LABELS_SHOWN = 20


def task_from_files(
    train: Path,
    dev: Path | None,
    kind_name: str | None,
    given: Columns,
    encoding: str | None,
    *,
    offsets: str | None = None,
    near_copies: bool = True,
) -> Task:
    """A user's own labelled file. Without `dev`, a stratified tenth of `train` is held out."""
    file = DataFile(train, given, encoding=encoding, offsets=offsets)
    kind = find_kind(kind_name) if kind_name else detect_kind(file)
    columns = kind.find_columns(file, labelled=True)
    examples = kind.read_labelled(file, columns)
    if not kind_name:
        require_plain_classes(kind, file, columns, examples, BY_FLAG)
    _report_columns(train, kind, len(examples), columns)
    _report_labels(train, kind.label_counts(examples), columns)
    if dev is None:
        examples, held_out = hold_out(kind, examples, str(train), near_copies=near_copies)
    else:
        dev_file, dev_columns = open_dev(dev, file, kind, columns, encoding)
        held_out = kind.read_labelled(dev_file, dev_columns)
        if not kind_name:
            require_plain_classes(kind, dev_file, dev_columns, examples + held_out, BY_FLAG)
        _report_columns(dev, kind, len(held_out), dev_columns)
        known, wanted = kind.labels(examples), kind.labels(held_out)
        if set(known).isdisjoint(wanted):
            raise UserError(f"{dev} has the labels {wanted[:5]} and {train} has {known[:5]}. Use the same names.")
        if kind.predicts != "choice" and (unseen := [label for label in wanted if label not in known]):
            logger.log(NOTICE, f"{dev}: the labels {unseen[:5]} are not in {train}, and so can never be predicted.")
        seen = {text_key(kind.input_of(example)) for example in examples}
        if leaks := sum(text_key(kind.input_of(example)) in seen for example in held_out):
            logger.warning(
                f"{leaks:,} of the {len(held_out):,} examples of {dev} are also in {train}, which flatters "
                "the score. `check-data` with --dev shows them."
            )
    spec = TaskSpec(
        kind=kind.name, files={"train": str(train), "dev": str(dev or train)}, columns=columns, report="dev"
    )
    splits, origins = {"train": examples, "dev": held_out}, {"train": [train], "dev": [dev or train]}
    return Task(train.name, spec, splits, origins, near_copies_together=near_copies)


def open_dev(
    path: Path, train: DataFile, kind: Kind, columns: Columns, encoding: str | None, *, quiet: bool = False
) -> tuple[DataFile, Columns]:
    """Find what matches train's `columns`, even under other names or under none."""
    dev = DataFile(path, encoding=encoding, offsets=train.offsets, likely_names=columns.given(), quiet=quiet)
    ours, theirs = train.finder.names, dev.finder.names
    folded = {fold(name): name for name in reversed(theirs)} if not train.finder.is_headless() else {}
    in_place = dict(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else {}

    def matching(*, all_by_place: bool) -> Columns:
        """A column that a flag had to choose in train cannot be trusted to be found by its contents."""
        found = {}
        for role, name in asdict(columns).items():
            by_place = in_place.get(name) if all_by_place or getattr(train.columns, role) else None
            found[role] = name and (name if folded and name in theirs else folded.get(fold(name), by_place))
        return Columns(**found)

    dev.columns = matching(all_by_place=False)
    try:
        return dev, kind.find_columns(dev, labelled=True, paired=columns.pair is not None)
    except UserError:
        if not in_place:
            raise
    dev.columns = matching(all_by_place=True)
    return dev, kind.find_columns(dev, labelled=True, paired=columns.pair is not None)


def holds_no_classes(counts: Counter[str]) -> bool:
    return sum(count == 1 for count in counts.values()) > max(_LABELS_SHOWN, counts.total() / 2)


def _report_columns(path: Path, kind: Kind, count: int, columns: Columns) -> None:
    used = ", ".join(f"{role} {name!r}" for role, name in asdict(columns).items() if name)
    logger.info(f"{path}: {count:,} examples of {kind.name} ({used}).")


def _report_labels(path: Path, counts: Counter[str], columns: Columns) -> None:
    """Show what was understood: a label that occurs once is often a typing error, or a row of totals."""
    rare = [label for label, count in counts.items() if count == 1]
    if holds_no_classes(counts):
        raise UserError(
            f"{path}: {columns.label!r} differs in most rows, as in {quote(rare[0])}, so it holds no classes. "
            "Choose another with --label-column."
        )
    if counts:
        shown = ", ".join(f"{quote(label)} {count:,}" for label, count in counts.most_common(_LABELS_SHOWN))
        more = f" and {len(counts) - _LABELS_SHOWN:,} more" if len(counts) > _LABELS_SHOWN else ""
        logger.info(f"Labels: {shown}{more}.")
    if rare:
        logger.warning(f"some labels occur only once, such as {', '.join(map(quote, rare[:5]))}. Check those rows.")
