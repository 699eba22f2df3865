"""Run every check over a labelled file, and over its dev file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from chinese_electra.common.arguments import user_path
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.check_data.faults import check_rows
from chinese_electra.tasks.check_data.findings import Finding, Level
from chinese_electra.tasks.check_data.labels import check_dev_labels, check_labels
from chinese_electra.tasks.check_data.reading import Reading, read_all
from chinese_electra.tasks.check_data.repeats import check_leaks, check_repeats
from chinese_electra.tasks.check_data.tokens import Ruler, TokenCounts, choose_ruler
from chinese_electra.tasks.kinds import detect_kind, find_kind
from chinese_electra.tasks.label_forms import BY_FLAG, require_plain_classes
from chinese_electra.tasks.own_files import open_dev


def check_data(
    file: str | Path,
    *,
    dev: str | Path | None = None,
    kind: str | None = None,
    model: str | Path | None = None,
    max_length: int | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    offsets: str | None = None,
) -> dict[str, Any]:
    """Report what `finetune` would make of a labelled file, and what is wrong with it.

    Args:
        file: Any format that `finetune` reads. `book.xlsx:Sheet2` names a sheet.
        dev: A file to score on. It is checked too, and searched for rows of `file`.
        kind: `classification`, `ner`, `mrc` or `choice`, where it should not be told from `file`.
        model: Whose tokenizer and row length to measure by. Without it, bert-base-chinese's vocabulary is used if it
            is already cached, and else each character counts as a token.
        max_length: Tokens in a row. By default the model's own, or 512.
        text_column, pair_column, label_column, encoding, offsets: As for `finetune`.

    Returns:
        `kind`, `rows` (the examples with a text and a label), `labels` (label or entity type → count), how the file
        was read, `tokens`, and `findings`, the gravest first. `dev` holds the same for that file.
        docs/own-data.md describes each key.

    Raises:
        UserError: A file cannot be read at all, its columns cannot be told, or its labels are several to a cell or
            continuous. Findings raise nothing.
    """
    opened = DataFile(
        file, Columns(text_column, pair_column, label_column), encoding=encoding, offsets=offsets, quiet=True
    )
    task_kind = find_kind(kind) if kind else detect_kind(opened)
    train = read_all(opened, task_kind, task_kind.find_columns(opened, labelled=True))
    if not kind:
        require_plain_classes(task_kind, opened, train.columns, train.examples, BY_FLAG)
    held_out = None
    if dev is not None:
        dev_file, columns = open_dev(user_path(dev), opened, task_kind, train.columns, encoding, quiet=True)
        held_out = read_all(dev_file, task_kind, columns)
        if not kind:
            require_plain_classes(task_kind, dev_file, columns, train.examples + held_out.examples, BY_FLAG)
    ruler = choose_ruler(train, model, max_length)
    report = _report(train, ruler, list(check_labels(train)))
    if held_out:
        report["dev"] = _report(held_out, ruler, [*check_leaks(train, held_out), *check_dev_labels(train, held_out)])
    return report


def _report(reading: Reading, ruler: Ruler, findings: list[Finding]) -> dict[str, Any]:
    file, tokens = reading.file, TokenCounts(reading, ruler)
    findings = [*check_rows(reading), *findings, *check_repeats(reading), *tokens.findings()]
    findings.sort(key=lambda found: get_args(Level).index(found.level))
    return {
        "file": str(file.path),
        "kind": reading.kind.name,
        "rows": len(reading.items),
        "rows_left_out": len(reading.unlabelled) + len(reading.bad_rows),
        "labels": dict(reading.kind.label_counts(reading.examples).most_common()),
        "format": file.format,
        "encoding": file.encoding,
        "sheet": file.sheet,
        "columns": asdict(reading.columns),
        "notes": file.notes,
        "tokens": tokens.summary(),
        "findings": [asdict(found) for found in findings],
    }
