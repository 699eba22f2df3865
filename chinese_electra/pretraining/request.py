"""Resolve a user's request into settings: preset, overrides, `--init-from`, and the run already in the folder."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.resolver import find_pair, is_on_hub
from chinese_electra.common.schema import build, override
from chinese_electra.common.storage import describe_changes
from chinese_electra.corpus.shards import Corpus
from chinese_electra.model.encoder import EncoderConfig
from chinese_electra.model.stock import load_stock_weights
from chinese_electra.objectives.base import Objective
from chinese_electra.pretraining.checkpoints import saved_step
from chinese_electra.pretraining.presets import DEFAULT_RECIPE, customise, preset_settings
from chinese_electra.pretraining.run_folder import RUN_RECORD
from chinese_electra.pretraining.settings import DETECTING, FREE_TO_CHANGE, OBJECTIVES, Settings, with_present_names
from chinese_electra.pretraining.stock_models import StockModel, read_stock_model
from chinese_electra.text.vocabulary import Vocabulary
from chinese_electra.text.vocabulary_sources import load_vocabulary

# --- `--init-from`: start from a stock ELECTRA pair, a discriminator alone, or a BERT, with a fresh schedule.

# A rate that suits a random start would wipe out a trained one. This is 5e-5 for a base model, and 1.5e-4 for a small.
_RATE_TIMES_WIDTH = 5e-5 * 768
_NEW_GENERATOR_RATE = 5e-4
CANNOT_CONTINUE = ("albert", "xlnet", "distil")
FIXED_BY_CHECKPOINT = ("model.", "embeddings.", "start.")
FIXED_BY_ITS_GENERATOR = ("generator.", "detection.shar")
# No checkpoint holds the further losses' heads, and new ones would pull a trained encoder about.
# Overlapping segments serve those losses.
LEFT_OUT_OF_FAST = {
    "segment_overlap": 0,
    "optimizer.muon_learning_rate": None,
    "detection.correction_weight": 0,
    "detection.summary_weight": 0,
}


@dataclass
class WarmStart:
    main: StockModel
    generator: StockModel | None
    notes: list[str] = field(default_factory=list)
    """What was done, in plain words."""

    def settings(self, objective: str) -> dict[str, Any]:
        """The settings that follow from the checkpoint, by their dotted names."""
        main, generator = self.main, self.generator
        hidden = max(32, main.encoder_config.hidden // 4 // 16 * 16)
        heads = hidden // 64 if hidden % 64 == 0 else 1
        generator_stack = (
            generator.encoder_config
            if generator
            else EncoderConfig(main.encoder_config.layers, hidden, heads, 4 * hidden)
        )
        shapes: dict[str, Any] = {
            "embeddings": main.embedding_config,
            "model": main.encoder_config,
            "generator": generator_stack,
        }
        needs_generator = objective in DETECTING and generator is None
        return {f"{part}.{key}": value for part, shape in shapes.items() for key, value in asdict(shape).items()} | {
            "detection.sharing": "embeddings" if generator is None or _have_same_tables(main, generator) else "none",
            "start.local_attention": False,
            "start.matching_head": False,
            "start.alignment_head": False,
            "start.counted_table": False,
            "start.frequency_biases": True,
            "optimizer.learning_rate": _RATE_TIMES_WIDTH / main.encoder_config.hidden,
            **LEFT_OUT_OF_FAST,
            "optimizer.generator_learning_rate": _NEW_GENERATOR_RATE if needs_generator else None,
        }

    def parent_record(self) -> dict[str, Any]:
        """What the run's export keeps of this model, which may be gone by then."""
        return {"longest_row": self.main.longest_sequence, "finetune_defaults": self.main.finetune_defaults}

    def load_into(self, objective: Objective) -> None:
        """Overwrite freshly initialised weights. What the checkpoint lacks keeps its fresh values."""
        for (role, network), source in zip(objective.networks().items(), (self.main, self.generator), strict=False):
            if source is not None:
                lacking = load_stock_weights(network, source.family, source.weights)
                self.notes.append(f"The {role} starts from {source.name}" + (", with a new head." if lacking else "."))


def open_warm_start(name: str, objective: str, vocabulary: Vocabulary) -> WarmStart:
    if objective in CANNOT_CONTINUE:
        raise UserError(f"--objective {objective} cannot continue a model. Leave out --init-from, or use rtd or mlm.")
    main_name, generator_name = find_pair(name)
    main = read_stock_model(main_name, "AutoModelForPreTraining" if objective in DETECTING else "AutoModelForMaskedLM")
    if load_vocabulary(main_name).tokens != vocabulary.tokens or main.embedding_config.vocabulary < len(vocabulary):
        raise UserError(
            f"The corpus was prepared with another vocabulary than {main_name}'s, so its ids mean other characters. "
            f"Prepare it again with `--vocab {main_name}`."
        )
    start = WarmStart(main, None)
    if objective not in DETECTING:
        return start
    try:
        start.generator = _read_generator(generator_name, main, vocabulary)
    except UserError as error:
        start.notes.append(f"{error} A new generator, a quarter as wide, is trained on the shared embeddings.")
    else:
        if not _have_same_tables(main, start.generator):
            start.notes.append("The two networks' embeddings differ, so each keeps its own.")
    return start


def _read_generator(name: str | None, main: StockModel, vocabulary: Vocabulary) -> StockModel:
    if name is None or (is_on_hub(name) and main.family != "electra"):
        raise UserError(f"No generator comes with {main.name}.")
    try:
        generator = read_stock_model(name, "AutoModelForMaskedLM")
    except UserError as error:
        raise UserError(f"The generator is unusable: {error}") from error
    has_own_vocabulary = not Path(name).is_dir() or any(
        Path(name, file).exists() for file in ("vocab.txt", "tokenizer.json")
    )
    if generator.embedding_config != main.embedding_config or (
        has_own_vocabulary and load_vocabulary(name).tokens != vocabulary.tokens
    ):
        raise UserError(f"The generator {name} does not fit: its vocabulary or embedding size is another.")
    return generator


def _have_same_tables(main: StockModel, generator: StockModel) -> bool:
    embedding_config = [
        {name.partition(".")[2]: weight for name, weight in model.weights.items() if ".embeddings." in name}
        for model in (main, generator)
    ]
    return all(
        torch.allclose(weight, embedding_config[1][name], atol=1e-6) for name, weight in embedding_config[0].items()
    )


# --- Resolve what the user asked for into settings, and hold them against the run that is already in the folder.

_RETIRED = (("start", "pooling_token"), ("ramp", "small_batch_share"))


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
        """The settings that the user named, of those that must stay the same through a run."""
        named = [*with_present_names(self.changes, "detection."), *(["recipe"] if self.recipe else [])]
        return sorted(set(named) - set(FREE_TO_CHANGE))

    def settle(self, corpus: Corpus, run: Path, record: Mapping[str, Any] | None) -> Settled:
        """A run that has saved its first checkpoint no longer needs the model that it started from."""
        start = self.open_warm_start(corpus.vocabulary) if saved_step(run) is None else None
        inherited = record.get("inherited", {}) if record and self.init_from else {}
        inherited = start.settings(self.objective) if start else inherited
        if record:
            return Settled(self._resumed(corpus, run, record, inherited), inherited, start)
        return Settled(self.resolve(len(corpus.vocabulary), corpus.seq_len, inherited), inherited, start)

    def _resumed(self, corpus: Corpus, run: Path, record: Mapping[str, Any], inherited: Mapping[str, Any]) -> Settings:
        """The stored settings stand, whatever the defaults have become. What either command named must agree."""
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
        settings = override(settings, with_present_names(inherited, "detection."), "--init-from")
        seq_len = seq_len or min(settings.seq_len, settings.embeddings.positions)
        changed = customise(replace(settings, init_from=self.init_from, seq_len=seq_len), self.changes)
        if inherited:
            keeps_generator = self.objective in DETECTING and inherited["optimizer.generator_learning_rate"] is None
            fixed = FIXED_BY_CHECKPOINT + FIXED_BY_ITS_GENERATOR * keeps_generator
            for key in filter(lambda key: key.startswith(fixed), self.changes):
                raise UserError(f"{key} comes from --init-from {self.init_from}, and cannot be set. Leave it out.")
            if changed.detection.sharing in ("disentangled", "everything") or changed.detection.training == "two-stage":
                raise UserError("With --init-from, the two networks can only be trained together, sharing as they did.")
        return changed


def stored_settings(run: Path, record: Mapping[str, Any]) -> Settings:
    values = dict(record.get("settings", {}))
    values["detection"] = with_present_names(values.get("detection", {}))
    for group, name in _RETIRED:  # a run that used one is refused, by that name
        if group in values:
            values[group] = {key: value for key, value in values[group].items() if key != name or value}
    return build(Settings, values, run / RUN_RECORD.file_name)


def describe_corpus(corpus: Corpus) -> dict[str, Any]:
    """What must stay the same. The path may change: a corpus can be moved."""
    return {
        "fingerprint": corpus.fingerprint,
        "vocabulary": corpus.vocabulary.fingerprint,
        "sources": {
            source.name: {
                "tokens": sum(shard.length for shard in source.train),
                "weight": source.weight,
            }
            for source in corpus.sources
        },
    }
