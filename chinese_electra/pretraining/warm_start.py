"""`--init-from`: continue a stock ELECTRA pair, a discriminator alone, or a BERT, with a new schedule."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from chinese_electra.common.errors import UserError
from chinese_electra.common.resolver import find_pair, is_on_hub
from chinese_electra.common.schema import override
from chinese_electra.model.encoder import EncoderConfig
from chinese_electra.model.stock import load_stock_weights
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.config import WITHOUT_AUXILIARY_LOSSES
from chinese_electra.objectives.registry import OBJECTIVES
from chinese_electra.pretraining.presets import preset_settings
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.stock_models import StockModel, read_stock_model
from chinese_electra.text.vocabulary import Vocabulary
from chinese_electra.text.vocabulary_sources import load_vocabulary

# A learning rate that suits random weights would destroy trained ones. This gives 5e-5 for base and 1.5e-4 for small.
_LR_TIMES_HIDDEN = 5e-5 * 768
_NEW_GENERATOR_LR = 5e-4
# The default length of a run. These are rules of thumb: benchmarks/experiments/domain_gain.py ran only about one pass.
_TOKENS_FOR_ONE_PASS = 1e9
_MOST_PASSES = 40
_MOST_STEPS = 100_000
_STEPS_TO_AIM_FOR = 2000
_SMALLEST_BATCH = 8
# Prefixes of the settings that a user cannot change.
FIXED_BY_CHECKPOINT = ("model.", "embeddings.", "start.")
FIXED_BY_ITS_GENERATOR = ("generator.", "detection.shar")
# No checkpoint holds the auxiliary heads, and the gradients of new ones would disturb a trained encoder.
# Overlapping segments only serve those heads' losses.
LEFT_OUT_OF_FAST = {
    "segment_overlap": 0,
    "optimizer.muon_learning_rate": None,
    "optimizer.embedding_factor": 1,
    **WITHOUT_AUXILIARY_LOSSES,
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
        new_generator = EncoderConfig(main.encoder_config.layers, hidden, heads, 4 * hidden)
        shapes: dict[str, Any] = {
            "embeddings": main.embedding_config,
            "model": main.encoder_config,
            "generator": generator.encoder_config if generator else new_generator,
        }
        needs_generator = OBJECTIVES[objective].detects and generator is None
        return {f"{part}.{key}": value for part, shape in shapes.items() for key, value in asdict(shape).items()} | {
            "detection.sharing": "embeddings"
            if generator is None or _have_same_embeddings(main, generator)
            else "none",
            "start.local_attention": False,
            "start.matching_head": False,
            "start.alignment_head": False,
            "start.counted_table": False,
            "start.frequency_biases": True,
            "optimizer.learning_rate": _LR_TIMES_HIDDEN / main.encoder_config.hidden,
            **LEFT_OUT_OF_FAST,
            "optimizer.generator_learning_rate": _NEW_GENERATOR_LR if needs_generator else None,
        }

    def parent_record(self) -> dict[str, Any]:
        """What the run's export keeps of this model, which may be gone by then."""
        main = self.main
        return {
            "longest_row": main.longest_sequence,
            "finetune_defaults": main.finetune_defaults,
            "teacher": main.teacher,
        }

    def load_into(self, objective: Objective) -> None:
        """Overwrite freshly initialised weights. What the checkpoint lacks keeps its fresh values."""
        for (role, network), source in zip(objective.networks().items(), (self.main, self.generator), strict=False):
            if source is not None:
                missing = load_stock_weights(network, source.family, source.weights)
                self.notes.append(f"The {role} starts from {source.name}" + (", with a new head." if missing else "."))


def for_continuing(settings: Settings) -> Settings:
    """`fast`'s detection weight and β₂ were chosen beside losses that a continued model lacks, so it takes `lean`'s."""
    if settings.recipe != "fast":
        return settings
    lean = preset_settings(settings.preset, "lean", settings.embeddings.vocabulary)
    return override(settings, {"detection.weight": lean.detection.weight, "optimizer.beta2": lean.optimizer.beta2})


def fixed_settings(keys: Iterable[str], keeps_generator: bool) -> list[str]:
    """Those of these dotted names that the checkpoint decides."""
    fixed = FIXED_BY_CHECKPOINT + (FIXED_BY_ITS_GENERATOR if keeps_generator else ())
    return [key for key in keys if key.startswith(fixed)]


def can_continue_pair(sharing: str | None, training: str | None) -> bool:
    """A continued pair is trained together, and shares what it did."""
    return sharing not in ("disentangled", "everything") and training != "two-stage"


def length_for_corpus(settings: Settings, corpus_tokens: int, may_shrink_batch: bool) -> dict[str, int]:
    """The steps and the batch size for continuing a model, whose preset's are those of training from scratch.

    A corpus of a billion tokens is read once, and one a hundred times smaller ten times. The batch shrinks to leave
    enough updates.
    """
    passes = min(_MOST_PASSES, max(1, math.sqrt(_TOKENS_FOR_ONE_PASS / max(1, corpus_tokens))))
    sequences, batch_size = passes * corpus_tokens / settings.seq_len, settings.batch_size
    if may_shrink_batch:
        batch_size = min(batch_size, 2 ** int(math.log2(max(_SMALLEST_BATCH, sequences / _STEPS_TO_AIM_FOR))))
    return {"steps": min(_MOST_STEPS, max(1, round(sequences / batch_size))), "batch_size": batch_size}


def open_warm_start(name: str, objective: str, vocabulary: Vocabulary) -> WarmStart:
    if not OBJECTIVES[objective].can_continue:
        raise UserError(f"--objective {objective} cannot continue a model. Leave out --init-from, or use rtd or mlm.")
    detects = OBJECTIVES[objective].detects
    main_name, generator_name = find_pair(name)
    main = read_stock_model(main_name, "AutoModelForPreTraining" if detects else "AutoModelForMaskedLM")
    if load_vocabulary(main_name).tokens != vocabulary.tokens or main.embedding_config.vocabulary < len(vocabulary):
        raise UserError(
            f"The corpus was prepared with another vocabulary than {main_name}'s, so its ids mean other characters. "
            f"Prepare it again with `--vocab {main_name}`."
        )
    warm_start = WarmStart(main, None)
    if not detects:
        return warm_start
    try:
        warm_start.generator = _read_generator(generator_name, main, vocabulary)
    except UserError as error:
        warm_start.notes.append(f"{error} A new generator, a quarter as wide, is trained on the shared embeddings.")
    else:
        if not _have_same_embeddings(main, warm_start.generator):
            warm_start.notes.append("The two networks' embeddings differ, so each keeps its own.")
    return warm_start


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
        raise UserError(f"The generator {name} does not fit: it has another vocabulary or embedding size.")
    return generator


def _have_same_embeddings(main: StockModel, generator: StockModel) -> bool:
    ours, theirs = (
        {name.partition(".")[2]: weight for name, weight in model.weights.items() if ".embeddings." in name}
        for model in (main, generator)
    )
    return all(torch.allclose(weight, theirs[name], atol=1e-6) for name, weight in ours.items())
