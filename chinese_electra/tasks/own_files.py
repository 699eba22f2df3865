"""A task made from a user's own labelled file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.readers.columns import Columns, fold
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import quote
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.kinds import choose_kind
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.task_data import hold_out
from chinese_electra.tasks.task_file import TaskSpec
from chinese_electra.text.letters import text_key

_LABELS_SHOWN = 20
# No published protocol applies to a user's own file, which may be far smaller than a benchmark, with longer texts.
OWN_FILE_SETTINGS = {
    "fewest_steps": 100,
    "fewest_steps_to_group": 1000,
    "long_texts": "windows",
    "bias_correction": True,
}


def task_from_files(
    train: Path,
    dev: Path | None,
    kind_name: str | None,
    given: Columns,
    encoding: str | None,
    *,
    offsets: str | None = None,
    label_separator: str | None = None,
    near_copies: bool = True,
) -> Task:
    """A user's own labelled file. Without `dev`, a stratified tenth of `train` is held out."""
    file = DataFile(train, given, encoding=encoding, offsets=offsets, label_separator=label_separator)
    kind = choose_kind(kind_name, file)
    columns = kind.find_columns(file, labelled=True)
    examples = kind.read_labelled(file, columns)
    notes = [] if kind_name else confirm_detected_kind(kind, file, columns, examples)
    _report_columns(train, kind, len(examples), columns)
    _report_labels(train, kind.label_counts(examples), columns)
    if dev is None:
        examples, held_out = hold_out(kind, examples, str(train), near_copies=near_copies)
    else:
        dev_file, dev_columns = open_dev(dev, file, kind, columns, encoding)
        held_out = kind.read_labelled(dev_file, dev_columns)
        if not kind_name:
            kind.confirm_kind(dev_file, dev_columns, examples + held_out, f"pass --kind {kind.name}")
        _report_columns(dev, kind, len(held_out), dev_columns)
        _compare_splits(kind, train, examples, dev, held_out)
    files: dict[str, Any] = {"train": str(train), "dev": str(dev or train)}
    spec = TaskSpec(
        kind=kind.name,
        files=files,
        columns=columns,
        report="dev",
        metric=kind.default_metric(examples),
        settings={"all": OWN_FILE_SETTINGS},
    )
    splits, origins = {"train": examples, "dev": held_out}, {"train": [train], "dev": [dev or train]}
    return Task(train.name, spec, splits, origins, near_copies_together=near_copies, notes=notes)


def confirm_detected_kind(kind: Kind, file: DataFile, columns: Columns, examples: Sequence[Any]) -> list[str]:
    """Refuse a file that is probably of another kind. Lesser doubts are added to the file's notes, and returned."""
    kind.confirm_kind(file, columns, examples, f"pass --kind {kind.name}")
    doubts = list(kind.doubts(file, columns, list(filter(kind.is_labelled, examples))))
    for doubt in doubts:
        file.note(doubt)
    return doubts


def _compare_splits(kind: Kind, train: Path, examples: list[Any], dev: Path, held_out: list[Any]) -> None:
    known, wanted = kind.labels(examples), kind.labels(held_out)
    if set(known).isdisjoint(wanted):
        raise UserError(f"{dev} has the labels {wanted[:5]} and {train} has {known[:5]}. Use the same names.")
    if kind.has_named_labels and (unseen := [label for label in wanted if label not in known]):
        logger.log(NOTICE, f"{dev}: the labels {unseen[:5]} are not in {train}, and so can never be predicted.")
    seen = {text_key(kind.input_of(example)) for example in examples}
    if leaks := sum(text_key(kind.input_of(example)) in seen for example in held_out):
        logger.warning(
            f"{leaks:,} of the {len(held_out):,} examples of {dev} are also in {train}, which flatters the score. "
            "`check-data` with --dev shows them."
        )


def open_dev(
    path: Path, train: DataFile, kind: Kind, columns: Columns, encoding: str | None, *, quiet: bool = False
) -> tuple[DataFile, Columns]:
    """Open a dev file, and find the columns that match train's: by name, else by position or contents."""
    dev = DataFile(path, encoding=encoding, offsets=train.offsets, likely_names=columns.given(), quiet=quiet)
    dev.label_separators = train.label_separators
    ours, theirs = train.finder.names, dev.finder.names
    folded = {fold(name): name for name in reversed(theirs)} if not train.finder.is_headless() else {}
    at_same_position = dict(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else {}

    def matching(*, all_by_position: bool) -> Columns:
        """A column that a flag chose in train is taken by position, since its contents did not identify it."""
        found = {}
        for role, name in asdict(columns).items():
            by_position = at_same_position.get(name) if all_by_position or getattr(train.columns, role) else None
            found[role] = name and (name if folded and name in theirs else folded.get(fold(name), by_position))
        if columns.label not in ours:  # a column for each label, or else dev has another form
            found["label"] = columns.label if set(str(columns.label).split(",")) <= set(theirs) else None
        return Columns(**found)

    dev.columns = matching(all_by_position=False)
    try:
        return dev, kind.find_columns(dev, labelled=True, paired=columns.pair is not None)
    except UserError:
        if not at_same_position:
            raise
    dev.columns = matching(all_by_position=True)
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
