"""List tasks with the state of their data, and download it ahead of a job that has no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chinese_electra.common.arguments import one_or_many
from chinese_electra.common.errors import UserError
from chinese_electra.common.shipped import shipped_files
from chinese_electra.tasks.catalog import missing_data
from chinese_electra.tasks.sources.fetching import absent, fetch, routes
from chinese_electra.tasks.sources.finding import find_split
from chinese_electra.tasks.sources.spec import SHIPPED_FOLDER, TaskFile


def list_tasks(names: str | Path | Sequence[str | Path] = (), *, download: bool = False) -> list[dict[str, Any]]:
    """Describe the named tasks, or all that are shipped.

    `data` is `present`, `downloadable` or `manual`, and `problem` says what to do unless it is `present`. `download`
    first fetches what is absent; a task that cannot be fetched keeps the reason in `problem`, and stops no other.
    """
    names = one_or_many(names) or list(shipped_files(SHIPPED_FOLDER))
    tasks = [TaskFile.open(name) for name in names]
    failures = [_failure_to_fetch(task) if download else None for task in tasks]
    return [_describe(task, failure) for task, failure in zip(tasks, failures, strict=True)]


def _failure_to_fetch(task: TaskFile) -> str | None:
    try:
        fetch(task)
    except UserError as error:
        return str(error)
    return None


def _describe(task: TaskFile, failure: str | None) -> dict[str, Any]:
    spec, owners = task.spec, task.owners()
    wanted = absent(owners, verify=True)
    can_download = all(routes(owner, split) for split, owner in wanted.items())
    found = {split: find_split(owner, split, verify=True) for split, owner in owners.items()}
    return {
        "name": task.name,
        "kind": spec.kind,
        "description": spec.description,
        "description_zh": spec.description_zh,
        "version": spec.version,
        "reduced": spec.reduced,
        "rows": {split: spec.rows.get(split, owner.spec.rows.get(split)) for split, owner in owners.items()},
        "report": spec.report,
        "metric": spec.headline,
        "source": spec.source,
        "licence": spec.licence,
        "credit": spec.credit,
        "data": "present" if not wanted else "downloadable" if can_download else "manual",
        "files": {split: [str(path) for path in place.paths] for split, place in found.items() if place},
        "problem": (failure or missing_data(task.path) or "A download is damaged.") if wanted else None,
    }
