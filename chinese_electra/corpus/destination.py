"""The folder given to `prepare --out`: new, finished, or holding work that can go on."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from chinese_electra import __version__
from chinese_electra.common.errors import UserError
from chinese_electra.common.progress import say
from chinese_electra.common.schema import override
from chinese_electra.common.storage import PARTIAL_SUFFIX, RecordFormat, check_output_folder
from chinese_electra.corpus.cleaning import CleaningSettings
from chinese_electra.corpus.plan import name_changes
from chinese_electra.corpus.stages.filtering import overlap_index
from chinese_electra.corpus.stages.packing import SHARD_FOLDER
from chinese_electra.corpus.stages.reading import has_only_read
from chinese_electra.corpus.store import CORPUS_RECORD

UNFINISHED_RECORD = RecordFormat("unfinished corpus", "unfinished.json", 1, "chinese-electra prepare")
_CHANGES_NAMED = 5


@dataclass(frozen=True)
class Destination:
    folder: Path

    @property
    def work(self) -> Path:
        return self.folder / "work"

    def check(self) -> dict[str, Any] | None:
        """Return the record of the earlier run, finished or not. Refuse a folder that holds something else."""
        if CORPUS_RECORD.exists(self.folder):
            return CORPUS_RECORD.read(self.folder)
        half_written = self.folder / (UNFINISHED_RECORD.file_name + PARTIAL_SUFFIX)
        if half_written.exists() or UNFINISHED_RECORD.exists(self.folder):
            return check_output_folder(self.folder, UNFINISHED_RECORD)
        return check_output_folder(self.folder, CORPUS_RECORD)

    def with_stored_defaults(self, cleaning: CleaningSettings, chosen: frozenset[str]) -> CleaningSettings:
        """A setting that neither the first command nor this one gives keeps the value that the corpus began with."""
        stored = (self.check() or {}).get("settings", {})
        given = chosen | set(stored.get("chosen", ()))
        defaults = {key: value for key, value in (stored.get("cleaning") or {}).items() if key not in given}
        settled = override(cleaning, defaults, str(self.folder))
        if kept := [f"{key}={value}" for key, value in asdict(settled).items() if value != getattr(cleaning, key)]:
            say(f"{self.folder} keeps the settings that it began with: {', '.join(kept)}.")
        return settled

    def begin(self, identity: dict[str, Any], overwrite: bool) -> bool:
        """Get ready to work, with the folder locked. Return False if the corpus is already there."""
        earlier, finished = self.check(), CORPUS_RECORD.exists(self.folder)
        if earlier is not None and overwrite:
            UNFINISHED_RECORD.write(self.folder, {"settings": {}})  # the folder stays ours if this is cut short
            (self.folder / CORPUS_RECORD.file_name).unlink(missing_ok=True)
            self._remove(SHARD_FOLDER, "tokenizer", self.work.name)
        elif earlier is not None:
            changes = name_changes(earlier.get("settings", {}), identity)
            if changes and (finished or not has_only_read(self.work)):
                more = f"; and {len(changes) - _CHANGES_NAMED} more" * (len(changes) > _CHANGES_NAMED)
                raise UserError(
                    f"{self.folder} holds {'a' if finished else 'an unfinished'} corpus made from other inputs or "
                    f"settings ({'; '.join(changes[:_CHANGES_NAMED])}{more}). Nothing was changed. "
                    "Use another --out, or add --overwrite to replace it."
                )
            if finished:
                return False
            if changes:
                overlap_index(self.work).unlink(missing_ok=True)
            say(f"Going on with the unfinished work in {self.folder}.")
        UNFINISHED_RECORD.write(self.folder, {"release": __version__, "settings": identity})
        return True

    def clear_work(self) -> None:
        if UNFINISHED_RECORD.exists(self.folder):
            self._remove(self.work.name)
            (self.folder / UNFINISHED_RECORD.file_name).unlink()

    def _remove(self, *names: str) -> None:
        for name in names:
            if (self.folder / name).exists():
                shutil.rmtree(self.folder / name)
