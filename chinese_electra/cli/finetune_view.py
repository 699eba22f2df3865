"""What `finetune` prints at its end."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from chinese_electra.bench.tables import Cell, Column, Row, Table, to_terminal
from chinese_electra.tasks.kinds import find_kind

_CLASSES_SHOWN = 30
_WIDEST_MATRIX = 15
_ROWS_SHOWN = 10
_LONGEST_TEXT = 24
_NO_LABEL = "(none)"


def format_result(result: Mapping[str, Any]) -> str:
    return to_terminal(list(_tables(result)), "en")


def _tables(result: Mapping[str, Any]) -> Iterator[Table]:
    yield _scores(result)
    if classes := result["per_class"]:
        names = [name for name in ("precision", "recall", "f1", "average_precision") if name in classes[0]]
        rows = ([each["label"], *(_number(each[name], ".1f") for name in names), each["support"]] for each in classes)
        notes = [f"finetune.json has all {len(classes):,}."] if len(classes) > _CLASSES_SHOWN else []
        yield _table("By class", ["class", *names, "support"], list(rows)[:_CLASSES_SHOWN], notes)
        yield _confusion([each["label"] for each in classes], result["confusion"])
    if bands := result.get("by_score"):
        yield _table("By gold score", list(bands[0]), ([f"{value:.4g}" for value in band.values()] for band in bands))
    if mistakes := result["worst_mistakes"][:_ROWS_SHOWN]:
        rows = ([_short(each[part]) for part in ("gold", "predicted", "text")] for each in mistakes)
        note = f"mistakes.jsonl has all {result['mistakes']:,}. A confident mistake is often a wrong label."
        yield _table("Worst mistakes", find_kind(result["kind"]).mistake_headings, rows, [note])


def _scores(result: Mapping[str, Any]) -> Table:
    scored = result["data"][result["split"]]["rows"]
    scores = {"model": result["metrics"], **result["baselines"]}
    notes = [note[0].upper() + note[1:] for note in result.get("notes", ())]
    if unseen := result["unseen"]:
        scores["model, unseen only"] = unseen["metrics"]
    if result["rows_in_train"]:
        notes.append(f"{result['rows_in_train']:,} of these examples are also in train.")
    if cut := result["training"].get("truncated_texts"):
        notes.append(f"{cut:,} training texts were cut to {result['settings']['max_length']} tokens. See --max-length.")
    if (average_precision := result.get("average_precision")) is not None:
        by_name = {"model": average_precision, **result.get("baseline_average_precision", {})}
        notes.append(f"Average precision: {', '.join(f'{name} {_number(each)}' for name, each in by_name.items())}.")
    if (class_weights := result["settings"].get("class_weights", "none")) != "none":
        notes.append(f"Class weights: {class_weights}. See --class-weights.")
    if "thresholds" in result:
        notes.append("Decision thresholds were chosen on held-out training examples. See --tune-thresholds.")
    if teacher := result.get("teacher"):
        notes.append(f"The model was distilled from {teacher['model']}.")
    headline = result["headline"]
    best = max(result["baselines"], key=lambda name: scores[name][headline])
    if scores[best][headline] > scores["model"][headline]:
        notes.append(f"{best} scores higher than the model here. Try more --epochs, more examples or a larger model.")
    rows = ([name, *(f"{value:.2f}" for value in metrics.values())] for name, metrics in scores.items())
    return _table(f"Scores on {result['split']} ({scored:,} examples)", ["", *result["metrics"]], rows, notes)


def _confusion(labels: list[str], cells: Sequence[Mapping[str, Any]]) -> Table:
    counts = {(cell["gold"], cell["predicted"]): cell["count"] for cell in cells}
    if len(labels) > _WIDEST_MATRIX:
        wrong = [[*map(_name, pair), count] for pair, count in counts.items() if pair[0] != pair[1]]
        note = "finetune.json has the whole confusion matrix."
        return _table("Commonest confusions", ["gold", "predicted", "count"], wrong[:_ROWS_SHOWN], [note])
    classes = [*labels, *([None] if any(None in pair for pair in counts) else [])]
    rows = ([_name(gold), *(counts.get((gold, guess), 0) for guess in classes)] for gold in classes)
    return _table("Confusion matrix", ["gold \\ predicted", *map(_name, classes)], rows)


def _number(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


def _name(label: str | None) -> str:
    return _NO_LABEL if label is None else _short(label)


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def _table(title: str, heading: Sequence[str], rows: Iterable[Sequence[object]], notes: Sequence[str] = ()) -> Table:
    body = [Row([Cell(str(value)) for value in row]) for row in rows]
    return Table("scores", title, list(map(Column, heading)), body, notes)
