"""A folder of studies: `bench`'s results store, with a listing for each study. Studies share the runs that they can.

studies.json         marks the folder
listings/NAME.json   a study's arms, each with the keys of its runs, cells and probes
work/                corpora, checkpoints and exports. Finished results do not need it
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chinese_electra.bench.store import Result, Store, teacher_of
from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import RecordFormat, locked_folder
from chinese_electra.objectives.registry import OBJECTIVES

STUDIES = RecordFormat("folder of studies", "studies.json", 1, "chinese-electra study")


@dataclass(frozen=True)
class Replicate:
    """The results of one arm with one seed."""

    arm: str
    seed: int
    run: Result | None
    """None for a model that the study did not pretrain."""
    cells: Mapping[str, Result]
    probes: Mapping[str, float]
    devices: frozenset[str]
    """Those on which something was timed."""
    origin: str
    """Replicates with the same origin come from one pretraining run, so their scores are paired."""

    @property
    def teacher(self) -> str:
        if self.run and OBJECTIVES[self.run["settings"]["objective"]].needs_teacher:
            return self.run["settings"]["distillation"]["teacher"]
        return teacher_of(next(iter(self.cells.values()), {}))


@dataclass(frozen=True)
class Findings:
    listing: Mapping[str, Any]
    arms: Mapping[str, list[Replicate]]
    """Only finished replicates, and only arms that have one."""

    @property
    def replicates(self) -> list[Replicate]:
        return [each for found in self.arms.values() for each in found]


class StudyStore(Store):
    def work(self, key: str) -> Path:
        return self.folder / "work" / key

    def locked(self) -> AbstractContextManager[None]:
        """Held only while writing the files that all studies share."""
        return locked_folder(self.folder, wait=True)

    def create(self) -> None:
        with self.locked():
            STUDIES.write(self.folder, {})

    def save_listing(self, label: str, listing: Mapping[str, Any]) -> None:
        (self.folder / "listings").mkdir(exist_ok=True)
        with self.locked():
            _listing_format(label).write(self.folder / "listings", listing)

    def labels(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / "listings").glob("*.json"))

    def findings(self, label: str) -> Findings:
        listing = _listing_format(label).read(self.folder / "listings")
        arms: dict[str, list[Replicate]] = {}
        try:
            for replicate in filter(None, map(self.replicate, listing["replicates"])):
                arms.setdefault(replicate.arm, []).append(replicate)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"The listing of {label} in {self.folder} is damaged. Run that study again.") from error
        return Findings(listing, arms)

    def replicate(self, entry: Mapping[str, Any]) -> Replicate | None:
        """None unless everything that this entry of a listing names is stored."""
        run = self.load("runs", entry["run"]) if entry["run"] else None
        cells = {task: cell for task, key in entry["cells"].items() if (cell := self.load("cells", key))}
        probes = [probe for key in entry["probes"].values() if (probe := self.load("probes", key))]
        if len(cells) + len(probes) < len(entry["cells"]) + len(entry["probes"]) or (entry["run"] and not run):
            return None
        metrics = {name: value for probe in probes for name, value in probe["figures"].items()}
        timed = (run, *(probe for probe in probes if probe["probe"] == "cost"))
        devices = frozenset(record["device"] for record in timed if record)
        origin = entry.get("origin") or entry["run"] or f"{entry['arm']}, seed {entry['seed']}"
        return Replicate(entry["arm"], entry["seed"], run, cells, metrics, devices, origin)


def study_label(name: str, scale: str) -> str:
    return name if scale == "cpu" else f"{name}-{scale}"


def _listing_format(label: str) -> RecordFormat:
    return RecordFormat("study", f"{label}.json", 1, STUDIES.made_by)
