from typing import Annotated, Any

import typer

from chinese_electra.cli.shared import Json, print_json
from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger, table_lines


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Names or YAML files. Default: every shipped task.")
    ] = None,
    download: Annotated[bool, typer.Option("--download", help="Fetch the data that is not on disk yet.")] = False,
    as_json: Json = False,
) -> None:
    """List the benchmark tasks and whether their data is here, or download it.

    Example: chinese-electra tasks tnews cluener --download
    """
    from chinese_electra.tasks.catalog import list_tasks

    tasks = list_tasks(names or (), download=download)
    if as_json:
        print_json(tasks)
    else:
        _print_table(tasks)
    lacking = [task for task in tasks if task["problem"]]
    # A set that can only be got by hand is no failure of "download everything".
    failed = [task for task in lacking if download and (names or task["data"] != "manual")]
    for task in lacking:
        if (names or download) and task not in failed:
            logger.log(NOTICE, task["problem"])
    if failed:
        raise UserError("\n".join(task["problem"] for task in failed))


def _print_table(tasks: list[dict[str, Any]]) -> None:
    rows = [["task", "kind", "train / dev / test", "reported", "data", "licence"]]
    for task in tasks:
        counts = [task["rows"].get(split, 0) for split in ("train", "dev", "test")]
        sizes = " / ".join("?" if count is None else f"{count:,}" if count else "-" for count in counts)
        reported = f"{task['report']} {task['metric']}"
        rows.append([task["name"], task["kind"], sizes, reported, task["data"], task["licence"] or "none stated"])
    print("\n".join(table_lines(rows)))
