"""Put the results of several bench folders together, and keep apart those that cannot be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chinese_electra.bench.comparison import Result
from chinese_electra.bench.store import read_failures, read_results
from chinese_electra.common.errors import UserError
from chinese_electra.common.printable import printable
from chinese_electra.common.progress import say


@dataclass
class _Table:
    suite: str
    folder: Path
    conditions: dict[str, str] = field(default_factory=dict)
    cells: dict[tuple[str, str, int], Result] = field(default_factory=dict)
    meanings: dict[tuple[str, str | None], tuple[str, Path]] = field(default_factory=dict)
    """What each model's name stands for, overall and on each task, and the folder that first said so."""

    def accepts(self, results: Sequence[Result]) -> bool:
        return results[0]["suite"]["name"] == self.suite and all(
            self.conditions.get(result["task"], result["conditions"]) == result["conditions"] for result in results
        )

    def add(self, result: Result, folder: Path) -> None:
        model, task, seed = result["model"], result["task"], result["seed"]
        for scope, identity, differs in (
            (None, result["model_fingerprint"], "other weights"),
            (task, result["recipe"], f"other settings for {task!r}"),
        ):
            meaning, first = self.meanings.setdefault((model, scope), (identity, folder))
            if meaning != identity:
                raise UserError(
                    f"The model {model!r} has {differs} in {folder} than in {first}. "
                    "Run `bench` again with --model NAME=MODEL to rename one."
                )
        self.conditions[task] = result["conditions"]
        if self.cells.setdefault((model, task, seed), result)["metrics"] != result["metrics"]:
            say(printable(f"{model} on {task}, seed {seed}: {folder} repeats it with another score. The first counts."))


def merge_folders(folders: Sequence[Path]) -> tuple[list[Result], list[str]]:
    """Each cell once, with the name of its `table`; and a message for each failure that the folders record."""
    tables: list[_Table] = []
    failures: list[str] = []
    for folder in folders:
        results = read_results(folder)
        failures += read_failures(folder)
        if not results:
            say(printable(f"{folder} has no finished results yet."))
            continue
        table = next((table for table in tables if table.accepts(results)), None)
        if table is None:
            tables.append(table := _Table(results[0]["suite"]["name"], folder))
        for result in results:
            table.add(result, folder)
    merged: list[Result] = []
    for table in tables:
        namesakes = sum(other.suite == table.suite for other in tables) > 1
        name = f"{table.suite} ({table.folder})" if namesakes else table.suite
        merged += ({**result, "table": name} for result in table.cells.values())
    return merged, list(dict.fromkeys(failures))
