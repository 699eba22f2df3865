"""`--extend`: carry a run's checkpoint on to more steps, in a new folder. The old run is only read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.schema import override
from chinese_electra.corpus.shards import Corpus
from chinese_electra.pretraining.batches import Batches
from chinese_electra.pretraining.checkpoints import Checkpoint, checkpoint_at, copy_checkpoint
from chinese_electra.pretraining.divergence import stored_skips
from chinese_electra.pretraining.phases import last_phase_start, phase_at, phases
from chinese_electra.pretraining.run_folder import (
    METRICS_FILE,
    RUN_RECORD,
    SCORES_FILE,
    read_metrics,
    read_scores,
    split_step,
    stored_corpus_path,
    write_lines,
)
from chinese_electra.pretraining.schedule import lr_scale
from chinese_electra.pretraining.settings import (
    FREE_TO_CHANGE,
    Extension,
    Settings,
    check,
    differences,
    stored_settings,
)
from chinese_electra.pretraining.teacher_cache import within_cache_budget

_MAY_CHANGE = ("steps", "optimizer.learning_rate", "optimizer.hold_share", *FREE_TO_CHANGE)


@dataclass(frozen=True)
class ExtendedRun:
    folder: Path
    record: Mapping[str, Any]
    settings: Settings
    checkpoint: Checkpoint

    def extended_settings(self, named: Mapping[str, Any], corpus_fingerprint: str | None) -> Settings:
        """`named` is all that the command names, by dotted name. A corpus still to be prepared has no fingerprint."""
        old, step = self.settings, self.checkpoint.step
        new = override(with_free_defaults(old), named, "Settings")
        if changes := differences(old, new, named.keys() - _MAY_CHANGE):
            raise UserError(
                f"An extension keeps the settings of {self.folder}, and these differ: {'; '.join(changes)}. Leave them "
                "out. Only the steps, the corpus, optimizer.learning_rate and optimizer.hold_share may change."
            )
        if "steps" not in named or new.steps <= step:
            raise UserError(f"--extend needs --steps, the number of steps in all. Give more than {step:,}.")
        check(new)

        # The learning rates keep their ratios.
        ratio = new.optimizer.learning_rate / old.optimizer.learning_rate
        others = ("muon_learning_rate", "generator_learning_rate")
        scaled = {name: ratio * lr for name in others if (lr := getattr(old.optimizer, name))}
        reached = lr_scale(old, phase_at(phases(old), step), step) if step < old.steps else 0.0
        # A lower peak takes effect at once, and a higher one is warmed up to.
        reached = min(reached, reached / ratio)
        # Text that an earlier part of the run read from this corpus is not read again.
        earlier = [each for each in self._history() if each["corpus"]["fingerprint"] == corpus_fingerprint]
        first_unseen = earlier[-1]["first_unseen"] if earlier else 0
        extension = Extension(step, old.steps, first_unseen, reached, self.checkpoint.has("optimizer"))
        new = replace(new, optimizer=replace(new.optimizer, **scaled), extensions=(*old.extensions, extension))
        return within_cache_budget(new, given=())

    def require_vocabulary(self, corpus: Corpus) -> None:
        if corpus.vocabulary.fingerprint != self.record["corpus"]["vocabulary"]:
            raise UserError(
                f"{corpus.folder} was prepared with another vocabulary than {self.folder}'s, so its ids mean other "
                f"characters. Prepare it again with `--vocab {self.folder / 'tokenizer'}`."
            )

    def inherited_record(self, corpus: Corpus) -> dict[str, Any]:
        """This run's record as of its checkpoint, which the new run's continues."""
        step, cleared_of = self.checkpoint.step, self.record.get("cleared_of")
        if cleared_of is not None and corpus.cleared_of is not None:
            cleared_of = {key: name for key, name in cleared_of.items() if key in corpus.cleared_of}
        hardware = self.record.get("earlier_hardware", [])
        used = hardware[: 1 + sum(each["until_step"] < step for each in hardware)]
        own = ("result", "diverged_by_step", "skipped_batches")
        return {key: value for key, value in self.record.items() if key not in own} | {
            "extends": self._history(),
            "cleared_of": None if corpus.cleared_of is None else cleared_of,
            "earlier_hardware": [each | {"until_step": min(step, each["until_step"])} for each in used],
            "notes": [*self.record.get("notes", []), self.note],
        }

    @property
    def note(self) -> str:
        has_state = self.checkpoint.has("optimizer")
        state = "with its optimiser state" if has_state else "whose optimiser state was not kept and starts again"
        return f"This run extends {self.folder} from step {self.checkpoint.step:,}, {state}."

    def copy_into(self, run: Path) -> None:
        """The checkpoint goes last, since a run that has one no longer looks at the run that it extends."""
        for name, read in ((METRICS_FILE, read_metrics), (SCORES_FILE, read_scores)):
            if (self.folder / name).exists():
                write_lines(run / name, (line for line in read(self.folder) if line["step"] <= self.checkpoint.step))
        try:
            copy_checkpoint(self.checkpoint, run)
        except FileNotFoundError as error:
            raise UserError(
                f"{self.checkpoint.folder} has just been pruned. Choose a step in {self.folder / 'kept'}, "
                "and give --out a new folder."
            ) from error

    def _history(self) -> list[dict[str, Any]]:
        """Each part of the training up to the checkpoint, for the model card and for later extensions."""
        step, skips = self.checkpoint.step, stored_skips(self.record)
        part = {
            "until_step": step,
            "weights_sha256": self.checkpoint.weights_sha256,
            "corpus": self.record["corpus"],
            "licences": self.record.get("licences", {}),
            "first_unseen": Batches(self.settings, skips).first_unseen(step),
            "skipped_batches": [skip for skip in self.record.get("skipped_batches", []) if skip["from_step"] < step],
        }
        return [*self.record.get("extends", []), part]


def open_extended_run(name: str) -> ExtendedRun:
    """`name` is a finished run, or `RUN@STEP`."""
    folder, step = split_step(name)
    record = RUN_RECORD.read(folder)
    settings = stored_settings(folder, record)
    if step is None and "result" not in record:
        raise UserError(f"{folder} is unfinished. Resume it, or name one of its checkpoints: --extend {folder}@STEP.")
    if settings.repeats:
        raise UserError(f"{folder} set `repeats`, which sizes its text by its steps. Plan a new run at the new length.")
    checkpoint = checkpoint_at(folder, settings.steps if step is None else step, prefer_optimizer=True)
    if checkpoint.step <= settings.first_step:
        raise UserError(f"{folder} had not trained yet at step {checkpoint.step:,}. Choose a later step, or a new run.")
    if checkpoint.step < (earliest := last_phase_start(settings)):
        raise UserError(
            f"Until step {earliest:,}, {folder} was on short sequences or in an early stage, and an extension only "
            f"continues the last stage at full length. Choose step {earliest:,} or a later one."
        )
    return ExtendedRun(folder, record, settings, checkpoint)


def with_free_defaults(settings: Settings) -> Settings:
    """As when a run resumes, the settings that say how the work is done come from the command."""
    # Held-out losses are comparable along the whole curve only on the same sequences.
    defaults = {name: getattr(Settings, name) for name in FREE_TO_CHANGE if name != "eval_tokens"}
    return replace(settings, **defaults)


def default_corpus(name: str, out: Path) -> Path:
    """Where the corpus was when the extension, or else the run that it extends, last trained on it."""
    run = out if stored_corpus_path(out) else split_step(name)[0]
    expected, path = RUN_RECORD.read(run)["corpus"]["fingerprint"], stored_corpus_path(run)
    if path is None or not path.is_dir() or Corpus(path).fingerprint != expected:
        reason = f"is no longer at {path}" if path else "is not recorded"
        raise UserError(f"The corpus of {run} {reason}. Give it, or another with the same vocabulary, as --corpus.")
    return path
