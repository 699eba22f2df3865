"""Resolve a user's request into settings: preset, overrides, `--init-from` or `--extend`, and the run in the folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.schema import override
from chinese_electra.common.storage import describe_changes
from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.registry import OBJECTIVES
from chinese_electra.pretraining.checkpoints import saved_step
from chinese_electra.pretraining.extension import ExtendedRun, open_extended_run, with_free_defaults
from chinese_electra.pretraining.presets import DEFAULT_RECIPE, customise, preset_settings
from chinese_electra.pretraining.run_folder import split_step
from chinese_electra.pretraining.settings import FREE_TO_CHANGE, Settings, check, differences, stored_settings
from chinese_electra.pretraining.teacher import adapt_to_teacher
from chinese_electra.pretraining.teacher_cache import within_cache_budget
from chinese_electra.pretraining.warm_start import (
    WarmStart,
    can_continue_pair,
    fixed_settings,
    for_continuing,
    length_for_corpus,
    open_warm_start,
)
from chinese_electra.text.vocabulary import Vocabulary


@dataclass
class Settled:
    settings: Settings
    inherited: Mapping[str, Any]
    """The settings that came from `--init-from`."""
    given: list[str]
    """The settings that the run's first command named."""
    warm_start: WarmStart | None = None
    extended_run: ExtendedRun | None = None


@dataclass(frozen=True)
class Request:
    preset: str | None
    """Only an extension may have none."""
    recipe: str | None
    """None means the default, or for a stored run its own."""
    init_from: str | None
    changes: Mapping[str, Any]
    """Settings by their dotted names."""
    extend: str | None = None
    """`RUN` or `RUN@STEP`."""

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
        if self.extend:
            return self._settle_extension(self.extend, corpus, run, record)
        warm_start = self.open_warm_start(corpus.vocabulary) if saved_step(run) is None else None
        inherited = record.get("inherited", {}) if record and self.init_from else {}
        inherited = warm_start.settings(self.objective) if warm_start else inherited
        if record:
            settings = self._resumed(corpus, run, record, inherited)
            return Settled(settings, inherited, record.get("given", []), warm_start)
        settings = self.resolve(len(corpus.vocabulary), corpus.seq_len, inherited, _training_tokens(corpus))
        return Settled(self.with_teacher(settings), inherited, self.given, warm_start)

    @property
    def named(self) -> dict[str, Any]:
        """`changes`, and the settings that only their own flags can give."""
        flags = {"preset": self.preset, "recipe": self.recipe, "init_from": self.init_from}
        return {**self.changes, **{key: value for key, value in flags.items() if value is not None}}

    def _settle_extension(self, name: str, corpus: Corpus, run: Path, record: Mapping[str, Any] | None) -> Settled:
        folder, step = split_step(name)
        if run.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"--extend leaves {folder} as it is. Give --out a new folder outside it.")
        if not record:
            extended = open_extended_run(name)
            extended.require_vocabulary(corpus)
            settings = extended.extended_settings(self.named, corpus.fingerprint)
            return Settled(settings, extended.record.get("inherited", {}), self.given, extended_run=extended)

        stored = stored_settings(run, record)
        if not stored.extensions:
            _refuse_changes(run, ["it extends no run"])
        wanted = override(with_free_defaults(stored), self.named, "Settings")
        check(wanted)
        changes = differences(stored, wanted, set(self.named) - set(FREE_TO_CHANGE))
        changes += describe_changes(record["corpus"], describe_corpus(corpus), "corpus.")
        if (step or stored.extensions[-1].planned_steps) != stored.first_step:
            changes.append(f"it extends a run from step {stored.first_step:,}")
        _refuse_changes(run, changes)
        source = open_extended_run(name) if saved_step(run) is None else None
        if source and source.checkpoint.weights_sha256 != record["extends"][-1]["weights_sha256"]:
            _refuse_changes(run, [f"it extends other weights than those of {name}"])
        return Settled(wanted, record["inherited"], record["given"], extended_run=source)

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
        if stored.extensions:
            _refuse_changes(run, ["it was made with --extend"])
        named = {"preset", "objective", "init_from", *self.given, *record.get("given", [])}
        request = self if "recipe" in named else replace(self, recipe=stored.recipe)
        wanted = request.resolve(len(corpus.vocabulary), corpus.seq_len, inherited, _training_tokens(corpus))
        corpus_changes = describe_changes(record.get("corpus", {}), describe_corpus(corpus), "corpus.")
        _refuse_changes(run, differences(stored, wanted, named) + corpus_changes)
        return replace(stored, **{name: getattr(wanted, name) for name in FREE_TO_CHANGE})

    def open_warm_start(self, vocabulary: Vocabulary) -> WarmStart | None:
        return open_warm_start(self.init_from, self.objective, vocabulary) if self.init_from else None

    def resolve(
        self, vocabulary_size: int, seq_len: int | None, inherited: Mapping[str, Any], corpus_tokens: int | None = None
    ) -> Settings:
        """Each overrides the one before: the preset, the checkpoint to start from, the corpus's length, the user."""
        if self.preset is None:
            raise UserError("Give --preset, or --extend RUN to carry a run on.")
        settings = preset_settings(self.preset, self.recipe or DEFAULT_RECIPE, vocabulary_size)
        settings = override(for_continuing(settings) if self.init_from else settings, inherited, "--init-from")
        seq_len = seq_len or min(settings.seq_len, settings.embeddings.positions)
        settings = replace(settings, init_from=self.init_from, seq_len=seq_len)
        changed = customise(settings, self.changes)
        if changed.extensions:
            raise UserError("extensions cannot be given to --set. Use --extend.")
        if self.init_from and corpus_tokens and "steps" not in self.changes:
            length = length_for_corpus(changed, corpus_tokens, may_shrink_batch="batch_size" not in self.changes)
            changed = customise(settings, {**self.changes, **length})
        if inherited:
            keeps_generator = changed.detects and inherited["optimizer.generator_learning_rate"] is None
            for key in fixed_settings(self.changes, keeps_generator):
                raise UserError(f"{key} comes from --init-from {self.init_from}, and cannot be set. Leave it out.")
            if not can_continue_pair(changed.detection.sharing, changed.detection.training):
                raise UserError("With --init-from, the two networks can only be trained together, sharing as they did.")
        return changed


def _training_tokens(corpus: Corpus) -> int:
    return sum(shard.length for source in corpus.sources if source.weight != 0 for shard in source.train)


def _refuse_changes(run: Path, changes: list[str]) -> None:
    if changes:
        raise UserError(
            f"{run} holds a run with other settings or data ({'; '.join(changes[:8])}). Nothing was changed. "
            "Repeat the first command to resume it, or give --out a new folder."
        )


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
