"""The results of `bench` that belong on a model's card: those measured on exactly its files."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from chinese_electra.bench.store import in_suite_order, read_results
from chinese_electra.common.errors import UserError
from chinese_electra.tasks.locate import locate_model


def measured_scores(model: Path, bench_folders: Sequence[Path]) -> list[dict[str, Any]]:
    """One for each task and way of fine-tuning: the mean over its seeds."""
    _, fingerprint = locate_model(model)
    groups: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    for folder in bench_folders:
        cells = [cell for cell in read_results(folder) if cell["model_fingerprint"] == fingerprint]
        if not cells:
            raise UserError(
                f"{folder} has no result for these weights. Export without --scores, run `bench` on the export, "
                "then repeat this command."
            )
        for cell in in_suite_order(cells):
            groups[cell["recipe"]][cell["seed"]] = cell
    return [_score(list(by_seed.values())) for by_seed in groups.values()]


def _score(cells: Sequence[dict[str, Any]]) -> dict[str, Any]:
    first = cells[0]
    values = [cell["metrics"][cell["headline"]] for cell in cells]
    return {
        **{name: first[name] for name in ("task", "kind", "split", "subset")},
        "suite": first["suite"]["name"],
        "metric": first["headline"],
        "value": fmean(values),
        "spread": stdev(values) if len(values) > 1 else None,
        "seeds": len(values),
        "cleared": all(cell.get("cleared") for cell in cells),
        "rows": {split: data["rows"] for split, data in first["data"].items()},
    }
