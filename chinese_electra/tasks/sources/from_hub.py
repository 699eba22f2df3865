"""Copy a split from the Hugging Face hub into a JSON Lines file, so that later runs need neither it nor `datasets`."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.hub_reach import require_hub
from chinese_electra.common.progress import format_bytes
from chinese_electra.common.retries import with_retries
from chinese_electra.common.storage import flush_to_disk
from chinese_electra.common.task_folders import download_folder
from chinese_electra.readers.records import quote
from chinese_electra.tasks.sources.finding import Found, hub_copy_path
from chinese_electra.tasks.sources.reading import read_split
from chinese_electra.tasks.sources.spec import HubCopy, TaskSpec

MAX_BYTES = 1 << 30
_LONGEST_CAUSE = 300


def fetch_from_hub(spec: TaskSpec, split: str) -> None:
    hub = spec.hub
    assert hub
    origin, target = f"the {hub.splits[split]} split of {hub}", hub_copy_path(hub, split)
    require_hub(origin, "Check the network.")
    with tempfile.TemporaryDirectory(dir=download_folder(), prefix=".") as scratch:
        copy = Path(scratch, target.name)
        with_retries(lambda: _copy_rows(hub, split, origin, copy))
        try:
            read_split(spec, Found([copy], hub.columns or spec.columns))
        except UserError as error:
            raise UserError(f"The hub's copy was not kept: {str(error).replace(str(copy), origin)}") from None
        flush_to_disk(copy)
        target.parent.mkdir(exist_ok=True)
        copy.replace(target)


def _copy_rows(hub: HubCopy, split: str, origin: str, path: Path) -> None:
    with path.open("wb") as file:
        for row in _rows(hub, split, origin):
            file.write(json.dumps(row, ensure_ascii=False, default=str).encode() + b"\n")
            if file.tell() > MAX_BYTES:
                raise UserError(f"The hub's {hub} is over the limit of {format_bytes(MAX_BYTES)} for a split.")


def _rows(hub: HubCopy, split: str, origin: str) -> Iterator[dict[str, Any]]:
    try:
        import datasets

        stream = datasets.load_dataset(
            hub.repository, hub.config, revision=hub.revision, split=hub.splits[split], streaming=True
        )
        classes = _classes(hub, stream.features or {})
        for batch in stream.iter(1000):
            for name in classes.keys() & batch.keys():
                batch[name] = [_label(value, classes[name], origin) for value in batch[name]]
            yield from (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
    except UserError:
        raise
    except ModuleNotFoundError as error:
        raise UserError(f"Reading {origin} needs a package that is absent: pip install {error.name}.") from error
    except Exception as error:  # the hub's libraries raise many unrelated kinds, their HTTP client's among them
        cause = str(error).strip().partition("\n")[0][:_LONGEST_CAUSE] or type(error).__name__
        raise UserError(f"The hub did not give {origin} ({cause!r}).") from error


def _classes(hub: HubCopy, features: dict[str, Any]) -> dict[str, list[str]]:
    """The YAML's names for class numbers, else the data set's own."""
    own = {name: getattr(getattr(kind, "feature", kind), "names", None) for name, kind in features.items()}
    for name, declared in hub.classes.items():
        if (names := own.get(name)) and names != declared and sorted(names) == sorted(declared):
            raise UserError(
                f"The hub's {hub} numbers {quote(name)} as {quote(names)}, and the task's hub.classes as "
                f"{quote(declared)}. Correct the order there."
            )
    return {name: names for name, names in own.items() if names} | hub.classes


def _label(value: Any, names: Sequence[str], origin: str) -> Any:
    if isinstance(value, list):
        return [_label(item, names, origin) for item in value]
    if not isinstance(value, int):
        return value
    if value >= len(names):
        raise UserError(f"Found the class number {value} in {origin}, and hub.classes names only {len(names)}.")
    return names[value] if value >= 0 else None  # the hub writes a withheld label as -1
