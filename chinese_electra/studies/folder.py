"""A folder of studies, which share whatever they have in common.

studies.json         marks the folder
listings/NAME.json   a study's arms, each with the keys of its runs, cells and probes
runs/KEY/            a finished pretraining run's settings, cost and held-out figures
cells/KEY/           a fine-tuning result, as `bench` stores it
probes/KEY/          a probe's figures
work/                corpora, checkpoints and exports. Finished results do not need it
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chinese_electra.bench.store import load_result
from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import RecordFormat, locked_folder

_MADE_BY = "chinese-electra study"
STUDIES = RecordFormat("folder of studies", "studies.json", 1, _MADE_BY)
_RECORDS = {
    "runs": RecordFormat("study's run", "run.json", 1, _MADE_BY),
    "probes": RecordFormat("probe", "probe.json", 1, _MADE_BY),
}


@dataclass(frozen=True)
class Replicate:
    """All that is finished of one arm with one seed."""

    arm: str
    seed: int
    run: Mapping[str, Any] | None
    """None for a model that the study did not pretrain."""
    cells: Mapping[str, Mapping[str, Any]]
    probes: Mapping[str, float]
    devices: frozenset[str]
    """Those on which something was timed."""
    origin: str
    """Replicates that have the same one come from one pretraining run, and share its luck."""


@dataclass(frozen=True)
class Findings:
    listing: Mapping[str, Any]
    arms: Mapping[str, list[Replicate]]
    """Only replicates of which everything is finished, and only arms that have one."""


@dataclass(frozen=True)
class Store:
    folder: Path

    def work(self, key: str) -> Path:
        return self.folder / "work" / key

    def locked(self) -> AbstractContextManager[None]:
        """Held only while the files that all studies write are written."""
        return locked_folder(self.folder, wait=True)

    def claim(self) -> None:
        with self.locked():
            STUDIES.write(self.folder, {})

    def load(self, kind: str, key: str) -> dict[str, Any] | None:
        place = self.folder / kind / key
        return _RECORDS[kind].read(place) if _RECORDS[kind].exists(place) else None

    def save(self, kind: str, key: str, record: Mapping[str, Any]) -> None:
        (self.folder / kind / key).mkdir(parents=True, exist_ok=True)
        _RECORDS[kind].write(self.folder / kind / key, record)

    def list_study(self, label: str, listing: Mapping[str, Any]) -> None:
        (self.folder / "listings").mkdir(exist_ok=True)
        with self.locked():
            _listing_format(label).write(self.folder / "listings", listing)

    def labels(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / "listings").glob("*.json"))

    def findings(self, label: str) -> Findings:
        listing = _listing_format(label).read(self.folder / "listings")
        arms: dict[str, list[Replicate]] = {}
        try:
            for entry in listing["replicates"]:
                if replicate := self.replicate(entry):
                    arms.setdefault(replicate.arm, []).append(replicate)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"The listing of {label} in {self.folder} is damaged. Run that study again.") from error
        return Findings(listing, arms)

    def replicate(self, entry: Mapping[str, Any]) -> Replicate | None:
        run = self.load("runs", entry["run"]) if entry["run"] else None
        cells = {task: cell for task, key in entry["cells"].items() if (cell := load_result(self.folder, key))}
        probes = [probe for key in entry["probes"].values() if (probe := self.load("probes", key))]
        if len(cells) + len(probes) < len(entry["cells"]) + len(entry["probes"]) or (entry["run"] and not run):
            return None
        figures = {name: value for probe in probes for name, value in probe["figures"].items()}
        timed = (run, *(probe for probe in probes if probe["probe"] == "cost"))
        devices = frozenset(record["device"] for record in timed if record)
        origin = entry.get("origin") or entry["run"] or f"{entry['arm']}, seed {entry['seed']}"
        return Replicate(entry["arm"], entry["seed"], run, cells, figures, devices, origin)


def study_label(name: str, scale: str) -> str:
    return name if scale == "cpu" else f"{name}-{scale}"


def _listing_format(label: str) -> RecordFormat:
    return RecordFormat("study", f"{label}.json", 1, _MADE_BY)
