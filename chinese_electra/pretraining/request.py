"""Resolve a user's request into settings: preset, overrides, `--init-from`, and the run already in the folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.schema import build, override
from chinese_electra.common.storage import describe_changes
from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.registry import OBJECTIVES
from chinese_electra.pretraining.checkpoints import saved_step
from chinese_electra.pretraining.presets import DEFAULT_RECIPE, customise, preset_settings
from chinese_electra.pretraining.run_folder import RUN_RECORD
from chinese_electra.pretraining.settings import FREE_TO_CHANGE, Settings
from chinese_electra.pretraining.teacher import adapt_to_teacher
from chinese_electra.pretraining.teacher_cache import within_cache_budget
from chinese_electra.pretraining.warm_start import (
    FIXED_BY_CHECKPOINT,
    FIXED_BY_ITS_GENERATOR,
    WarmStart,
    open_warm_start,
)
from chinese_electra.pretraining.warm_start import LEFT_OUT_OF_FAST as LEFT_OUT_OF_FAST
from chinese_electra.text.vocabulary import Vocabulary

CANNOT_CONTINUE = tuple(name for name, objective in OBJECTIVES.items() if not objective.can_continue)


@dataclass
class Settled:
    settings: Settings
    inherited: Mapping[str, Any]
    """The settings that came from `--init-from`."""
    warm_start: WarmStart | None


@dataclass(frozen=True)
class Request:
    preset: str
    recipe: str | None
    """None means the default, or for a stored run its own."""
    init_from: str | None
    changes: Mapping[str, Any]
    """Settings by their dotted names."""

    @property
    def objective(self) -> str:
        objective = self.changes.get("objective", "rtd")
        require_choice("objective", objective, OBJECTIVES)
        return objective

    @property
    def given(self) -> list[str]:
        """The settings that the user named, other than those that may change when a run resumes."""
        named = [*self.changes, *(["recipe"] if self.recipe else [])]
        return sorted(set(named) - set(FREE_TO_CHANGE))

    def settle(self, corpus: Corpus, run: Path, record: Mapping[str, Any] | None) -> Settled:
        """A run that has saved its first checkpoint no longer needs the model that it started from."""
        warm_start = self.open_warm_start(corpus.vocabulary) if saved_step(run) is None else None
        inherited = record.get("inherited", {}) if record and self.init_from else {}
        inherited = warm_start.settings(self.objective) if warm_start else inherited
        if record:
            return Settled(self._resumed(corpus, run, record, inherited), inherited, warm_start)
        settings = self.resolve(len(corpus.vocabulary), corpus.seq_len, inherited)
        return Settled(self.with_teacher(settings), inherited, warm_start)

    def with_teacher(self, settings: Settings) -> Settings:
        """Complete the settings of a new run from its teacher's config, if it has a teacher."""
        if settings.objective_class.needs_teacher:
            return within_cache_budget(adapt_to_teacher(settings, self.changes), self.changes)
        if "distillation.teacher" in self.changes:
            raise UserError(f"--objective {settings.objective} has no teacher. Add --objective distil.")
        return settings

    def _resumed(self, corpus: Corpus, run: Path, record: Mapping[str, Any], inherited: Mapping[str, Any]) -> Settings:
        """The stored settings hold even if defaults have changed. Those that either command named must agree."""
        stored = stored_settings(run, record)
        named = {"preset", "objective", "init_from", *self.given, *record.get("given", [])}
        request = self if "recipe" in named else replace(self, recipe=stored.recipe)
        wanted = request.resolve(len(corpus.vocabulary), corpus.seq_len, inherited)
        before, after = ({key: attrgetter(key)(each) for key in sorted(named)} for each in (stored, wanted))
        changes = describe_changes(before, after)
        changes += describe_changes(record.get("corpus", {}), describe_corpus(corpus), "corpus.")
        if changes:
            raise UserError(
                f"{run} holds a run with other settings or data ({'; '.join(changes[:8])}). Nothing was changed. "
                "Repeat the first command to resume it, or give --out a new folder."
            )
        return replace(stored, **{name: getattr(wanted, name) for name in FREE_TO_CHANGE})

    def open_warm_start(self, vocabulary: Vocabulary) -> WarmStart | None:
        return open_warm_start(self.init_from, self.objective, vocabulary) if self.init_from else None

    def resolve(self, vocabulary_size: int, seq_len: int | None, inherited: Mapping[str, Any]) -> Settings:
        """Each overrides the one before: the preset, the checkpoint to start from, the corpus's length, the user."""
        settings = preset_settings(self.preset, self.recipe or DEFAULT_RECIPE, vocabulary_size)
        settings = override(settings, inherited, "--init-from")
        seq_len = seq_len or min(settings.seq_len, settings.embeddings.positions)
        changed = customise(replace(settings, init_from=self.init_from, seq_len=seq_len), self.changes)
        if inherited:
            keeps_generator = changed.detects and inherited["optimizer.generator_learning_rate"] is None
            fixed = FIXED_BY_CHECKPOINT + (FIXED_BY_ITS_GENERATOR if keeps_generator else ())
            for key in filter(lambda key: key.startswith(fixed), self.changes):
                raise UserError(f"{key} comes from --init-from {self.init_from}, and cannot be set. Leave it out.")
            if changed.detection.sharing in ("disentangled", "everything") or changed.detection.training == "two-stage":
                raise UserError("With --init-from, the two networks can only be trained together, sharing as they did.")
        return changed


def stored_settings(run: Path, record: Mapping[str, Any]) -> Settings:
    return build(Settings, record.get("settings", {}), run / RUN_RECORD.file_name)


def describe_corpus(corpus: Corpus) -> dict[str, Any]:
    """What must stay the same when a run resumes. The path is left out, since a corpus can be moved."""
    return {
        "fingerprint": corpus.fingerprint,
        "vocabulary": corpus.vocabulary.fingerprint,
        "sources": {
            source.name: {"tokens": sum(shard.length for shard in source.train), "weight": source.weight}
            for source in corpus.sources
        },
    }
