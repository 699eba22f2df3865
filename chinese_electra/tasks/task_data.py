"""A task's splits: find their files, read them as the task's YAML file says, and hold out or sample examples."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import tee
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.paths import data_folder, download_folder
from chinese_electra.common.storage import file_sha256
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.kinds import find_kind
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.task_file import Download, HubCopy, Reshaping, SpanMarker, TaskFile, TaskSpec

_KEY_LENGTH = 16
_LABELS_SHOWN = 20
HELD_OUT_SHARE = 0.1
_SMALLEST_STRATUM = 5


@dataclass(frozen=True)
class SplitFiles:
    paths: list[Path]
    columns: Columns
    answers: Path | None = None


def find_split(task: TaskFile, split: str, *, verify: bool = False) -> SplitFiles | None:
    """Beside the YAML file, under $CHINESE_ELECTRA_DATA, or among earlier downloads.

    No file is read unless `verify` is set, which skips a download whose checksum has changed.
    """
    spec = task.spec
    if spec.built_in:
        return SplitFiles([], spec.columns)
    paths = [find_file(task, relative, verify=verify) for relative in spec.paths(split)]
    if paths and all(paths):
        answers = paths.pop() if split in spec.answer_files else None
        return SplitFiles([path for path in paths if path], spec.columns, answers)
    if spec.hub and split in spec.hub.splits and (path := hub_copy_path(spec.hub, split)).is_file():
        return SplitFiles([path], spec.hub.columns or spec.columns)
    return None


def find_file(task: TaskFile, relative: str, *, verify: bool = False) -> Path | None:
    roots = [root for root in (task.path.parent, data_folder()) if root]
    candidates = (root / (relative + suffix) for root in roots for suffix in ("", ".gz"))
    if own := next((candidate for candidate in candidates if candidate.is_file()), None):
        return own
    if (download := task.spec.downloads.get(relative)) is None:
        return None
    path = download_path(relative, download)
    return path if path.is_file() and (not verify or file_sha256(path) == download.sha256) else None


def download_path(relative: str, download: Download) -> Path:
    """Keyed by checksum, so that files of the same name do not collide, and a changed pin is downloaded again."""
    return download_folder() / download.sha256[:_KEY_LENGTH] / Path(relative).name


def hub_copy_path(hub: HubCopy, split: str) -> Path:
    request = json.dumps([hub.repository, hub.revision, hub.config, hub.splits[split], hub.classes])
    return download_folder() / hashlib.sha256(request.encode()).hexdigest()[:_KEY_LENGTH] / f"{split}.jsonl"


def read_split(spec: TaskSpec, found: SplitFiles) -> tuple[list[Any], Columns]:
    """The labelled examples of each file in turn, and the columns that they came from."""
    kind, examples, columns = find_kind(spec.kind), [], found.columns
    for path in found.paths:
        file = DataFile(path, found.columns, label_separator=spec.label_separator)
        columns = kind.find_columns(file, labelled=True)
        if found.answers:
            file = file.narrowed_to(_with_answers(file, columns, found.answers))
        in_file = kind.read_labelled(file.narrowed_to(reshaped(file, spec, columns)), columns, quiet=True)
        if spec.labels and not kind.label_counts(in_file).keys() <= set(spec.labels):
            _refuse_first_unknown_label(file.narrowed_to(file.from_the_start()), spec, columns)
        examples += in_file
        if not spec.labels:
            try:
                kind.confirm_kind(file, columns, examples, "list them under `labels` in the task's YAML file")
            except UserError as doubt:  # the task names its kind, as --kind would
                logger.warning(f"{doubt} It is read as {kind.name}, which is the task's `kind`.")
    return examples, columns


def _with_answers(file: DataFile, columns: Columns, path: Path) -> Iterator[Record]:
    answers = {key: answer for record in DataFile(path) for key, answer in record.fields.items()}
    for record in file:
        if record.id not in answers:
            raise record.error(f"{path} has no answer for the id {quote(record.id)}. Use the two files of one release.")
        yield replace(record, fields=record.fields | {str(columns.label): answers[record.id]})


def open_unlabelled(
    path: str | Path, kind: Kind, trained_on: Columns, given: Columns, encoding: str | None = None
) -> tuple[DataFile, Columns]:
    """Open a file of new inputs. Its columns are those `given`, else those named as in training, else detected."""
    file = DataFile(path, given, encoding=encoding, plain_lines=True, likely_names=trained_on.given())

    def if_present(name: str | None) -> str | None:
        return name if name and name in file.finder.names and not name.isdecimal() else None

    file.columns = Columns(given.text or if_present(trained_on.text), given.pair or if_present(trained_on.pair))
    return file, kind.find_columns(file, labelled=False, paired=trained_on.pair is not None)


def reshaped(file: DataFile, spec: Reshaping, columns: Columns) -> Iterator[Record]:
    if spec.join or spec.marks or spec.rename_labels or spec.corrections:
        return (_reshape(record, spec, columns) for record in file)
    return iter(file)


def _refuse_first_unknown_label(file: DataFile, spec: TaskSpec, columns: Columns) -> None:
    kind = find_kind(spec.kind)
    shown = ", ".join(spec.labels[:_LABELS_SHOWN]) + (", …" if len(spec.labels) > _LABELS_SHOWN else "")
    records, to_read = tee(reshaped(file, spec, columns))
    for record, example in zip(records, kind.read(file.narrowed_to(to_read), columns), strict=True):
        unknown = [label for label in kind.label_counts([example]) if label not in spec.labels]
        if unknown and kind.is_labelled(example):
            raise record.error(
                f"found the label {quote(unknown[0])}, and the task has {shown}. Correct it, or see `labels` and "
                "`rename_labels` in the task's YAML file."
            )


def _reshape(record: Record, spec: Reshaping, columns: Columns) -> Record:
    fields = dict(record.fields)
    for name, separator in spec.join.items():
        if isinstance(items := fields.get(name), list):
            fields[name] = separator.join(record.as_text(item, name) for item in items)
    if spec.marks and columns.text:
        fields[columns.text] = _marked(record, replace(record, fields=fields).text(columns.text), spec.marks)
    if spec.rename_labels and columns.label and isinstance(fields.get(columns.label), str | int):
        label = record.text(columns.label).strip()
        fields[columns.label] = spec.rename_labels.get(label, label)
    if spec.corrections and columns.text and columns.label:
        wrong = _wrong_characters(record.text(columns.text), record.text(columns.label))
        fields[columns.label] = [[at, at + 1, spec.corrections] for at in wrong]
    return replace(record, fields=fields)


def _wrong_characters(written: str, corrected: str) -> list[int]:
    """The positions of those that the correction replaces or deletes. A missing character has no position."""
    if len(written) == len(corrected):
        return [at for at, character in enumerate(written) if character != corrected[at]]
    edits = SequenceMatcher(None, written, corrected, autojunk=False).get_opcodes()
    return [at for edit, start, end, _, _ in edits if edit != "equal" for at in range(start, end)]


def _marked(record: Record, text: str, marks: Sequence[SpanMarker]) -> str:
    # At one position, closing signs come before opening ones, and a span inside another stays inside it.
    signs = []
    for order, mark in enumerate(marks):
        start = record.as_offset(_nested(record, mark.start))
        mention = record.as_text(_nested(record, mark.mention), mark.mention)
        end = start + len(mention)
        if start < 0 or not mention or text[start:end] != mention:
            raise record.error(
                f"{quote(mention)} is not at {start}, where the text has {quote(text[start:end])}. "
                f"Correct {quote(mark.start)}, which counts characters from 0."
            )
        signs += [(start, 1, -end, order, mark.before), (end, 0, -start, -order, mark.after)]
    for position, *_, sign in sorted(signs, reverse=True):
        text = text[:position] + sign + text[position:]
    return text


def _nested(record: Record, name: str) -> Any:
    value: Any = record.fields
    for part in [name] if name in value else name.split("."):
        if not isinstance(value, dict) or part not in value:
            raise record.error(f"{quote(name)} is missing from {quote(record.fields)}. Complete the row, or delete it.")
        value = value[part]
    return value


def _shuffle_key(text: str) -> bytes:
    """Independent of the training seed, so that every run gets the same split."""
    return hashlib.sha256(text.encode()).digest()


def hold_out(
    kind: Kind, examples: Sequence[Any], origin: str, *, near_copies: bool = True, share: float = HELD_OUT_SHARE
) -> tuple[list[Any], list[Any]]:
    """Hold out a share of each stratum; very small strata are taken together. Copies of a text stay together.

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
            held.update(groups[: max(round(len(groups) * share), 1)])
        elif len(groups) > 1:
            spare.append(groups)
    count = max(round(sum(map(len, spare)) * share), 0 if held else 2)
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
