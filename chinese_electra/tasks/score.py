"""Score a file of predictions against a labelled file, by the official metrics. Needs no model and no torch."""

from pathlib import Path
from typing import Any

from chinese_electra.common.arguments import user_path
from chinese_electra.common.errors import UserError
from chinese_electra.common.progress import say
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.catalog import load_task
from chinese_electra.tasks.kinds import detect_kind, find_kind
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.label_forms import BY_FLAG, require_plain_classes
from chinese_electra.tasks.subsets import with_split


def score(
    *,
    predictions: str | Path,
    gold: str | Path | None = None,
    task: str | Path | None = None,
    split: str | None = None,
    kind: str | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    offsets: str | None = None,
    strict: bool = False,
) -> dict[str, float]:
    """Return the metrics, from 0 to 100.

    Args:
        gold: A labelled file in any format that `finetune` reads. Examples without a label are left out.
        predictions: The output of `predict`, or the task's official form: a JSON object from id to answer, a CoNLL
            file, or a label for each row.
        task: In place of `gold`, a named task. Its reported split is the gold, unless `split` names another.
        kind: `classification`, `ner`, `mrc` or `choice`, where it should not be told from `gold`.
        text_column, pair_column, label_column, encoding, offsets: Of `gold`, as for `finetune`.
        strict: In CoNLL files, count only well-formed tag sequences. By default tags are read as conlleval does.

    Returns:
        `accuracy` and `macro_f1`; for NER `f1`, `precision`, `recall` and CLUENER's `mention_macro_f1`; for reading
        comprehension `em` and `f1`; for multiple choice `accuracy`.

    Raises:
        UserError: A file cannot be read, or the two do not belong together.
    """
    if task is not None and not (gold or kind or text_column or pair_column or label_column or encoding or offsets):
        loaded, split = with_split(load_task(task), split)
        return _score(loaded.kind, loaded.splits[split], user_path(predictions), strict)
    if gold is None or task is not None or split is not None:
        raise UserError("Give either --task NAME (with --split), or --gold FILE (with --kind and the column flags).")
    is_one_file = user_path(gold).resolve() == user_path(predictions).resolve()
    columns = Columns(text_column, pair_column, label_column)
    file = DataFile(
        gold, columns, encoding=encoding, offsets=offsets, strict_tags=strict, holds_predictions_too=is_one_file
    )
    scorer = find_kind(kind) if kind else detect_kind(file)
    columns = scorer.find_columns(file, labelled=True)
    examples = list(scorer.merged(list(scorer.read(file, columns))).values())
    if not kind:
        require_plain_classes(scorer, file, columns, examples, BY_FLAG)
    if not any(map(scorer.is_labelled, examples)):
        raise UserError(f"{gold} has no labels, so nothing can be scored. Give a labelled split, such as dev.")
    metrics = _score(scorer, examples, user_path(predictions), strict)
    if is_one_file and metrics[scorer.metrics[0]] == 100:
        say(f"Warning: {gold} was probably scored against its own labels. Name the column of predictions 'prediction'.")
    return metrics


def _score(kind: Kind, examples: list[Any], predictions: Path, strict: bool) -> dict[str, float]:
    guesses = kind.read_predictions(DataFile(predictions, plain_lines=True, strict_tags=strict), examples)
    return kind.score(list(filter(kind.is_labelled, examples)), guesses)
