"""A size name selects the whole recipe. `paper` is Chinese-ELECTRA's; `fast` is the best we have measured."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.schema import override
from chinese_electra.model.encoder import EmbeddingConfig, EncoderConfig
from chinese_electra.objectives.config import DetectionConfig, DistillationConfig
from chinese_electra.pretraining.settings import InitConfig, OptimizerConfig, RampConfig, Settings, check


class Preset(NamedTuple):
    model: EncoderConfig
    generator: EncoderConfig
    embedding_width: int
    learning_rate: float
    batch_size: int
    steps: int
    seq_len: int = 512
    warmup_steps: int = 10_000
    inherits: bool = False
    """Whether a distilled run starts from its teacher's weights unless told otherwise."""


PRESETS = {
    "tiny": Preset(
        EncoderConfig(4, 128, 4, 512), EncoderConfig(2, 32, 2, 128), 128, 1e-3, 16, 2000, seq_len=128, warmup_steps=200
    ),
    "mini": Preset(
        EncoderConfig(8, 256, 8, 1024), EncoderConfig(4, 64, 2, 256), 256, 5e-4, 8, 1500, 512, 75, inherits=True
    ),
    "small": Preset(EncoderConfig(12, 256, 4, 1024), EncoderConfig(12, 64, 1, 256), 128, 5e-4, 1024, 1_000_000),
    "small-ex": Preset(EncoderConfig(24, 256, 4, 1024), EncoderConfig(24, 64, 1, 256), 256, 5e-4, 384, 2_000_000),
    "base": Preset(EncoderConfig(12, 768, 12, 3072), EncoderConfig(12, 192, 3, 768), 768, 2e-4, 256, 1_000_000),
    "large": Preset(EncoderConfig(24, 1024, 16, 4096), EncoderConfig(24, 256, 4, 1024), 1024, 1e-4, 96, 2_000_000),
}
RECIPES = ("fast", "lean", "paper")
DEFAULT_RECIPE = "fast"
_EVIDENCE = {
    "fast": "fast has been measured up to small at 66 million tokens; beyond that it is an extrapolation",
    "lean": "lean has been measured up to tiny at 74 million tokens, and gained little after the first 4 million",
    "paper": "paper is Chinese-ELECTRA's, plus whole-word masking; here it has been measured up to tiny at 40 million "
    "tokens, by when it had not learnt",
}
_MOST_WORD_TOKENS = 1 << 26
_NOT_SETTABLE = {
    "preset": "Use --preset.",
    "recipe": "Use --recipe.",
    "init_from": "Use --init-from.",
    "embeddings.vocabulary": "It is the corpus's: use `prepare --vocab`.",
}


def preset_settings(preset: str, recipe: str, vocabulary_size: int) -> Settings:
    require_choice("preset", preset, PRESETS)
    require_choice("recipe", recipe, RECIPES)
    size = PRESETS[preset]
    paper = Settings(
        preset=preset,
        recipe=recipe,
        model=size.model,
        generator=size.generator,
        embeddings=EmbeddingConfig(size.embedding_width, vocabulary_size),
        optimizer=OptimizerConfig(size.learning_rate, size.warmup_steps),
        steps=size.steps,
        batch_size=size.batch_size,
        seq_len=size.seq_len,
    )
    return paper if recipe == "paper" else _lean(paper) if recipe == "lean" else _fast(paper)


def evidence(settings: Settings) -> str:
    """How far a run's recipe has been tried, as a dry run prints it. docs/results.md has the runs."""
    if settings.distillation.inherit:
        return "inheriting has been measured up to mini at 6 million tokens; beyond that it is an extrapolation"
    return _EVIDENCE[settings.recipe]


def _lean(paper: Settings) -> Settings:
    """What lets a short run learn at all. The shipped studies compare objectives on it."""
    lr = paper.optimizer.learning_rate
    warmup_steps = min(paper.optimizer.warmup_steps, paper.steps // 60)
    return replace(
        paper,
        dropout=0.0,
        start=InitConfig(
            local_attention=True, matching_head=True, counted_table=True, topic_share=0.3, frequency_biases=True
        ),
        detection=DetectionConfig(weight=10.0, correction_weight=1.0, summary_weight=0.5),
        optimizer=OptimizerConfig(lr, warmup_steps, muon_learning_rate=2 * lr, bias_correction=True),
    )


def _fast(paper: Settings) -> Settings:
    """Chosen on `tiny`. The other presets apply the same rules to their published schedules."""
    lean = _lean(paper)
    return replace(
        lean,
        segment_overlap=0.7,
        start=replace(lean.start, alignment_head=True),
        detection=DetectionConfig(
            weight=2.0, correction_weight=1.0, word_weight=6.0, word_tokens=_word_tokens(paper), matching_weight=5.0
        ),
        optimizer=replace(lean.optimizer, embedding_factor=4.0, beta2=0.98),
    )


def _word_tokens(settings: Settings) -> int:
    """A run counts words in no more text than it trains on, so that counting stays a small part of its cost."""
    return min(_MOST_WORD_TOKENS, max(settings.steps, 0) * settings.batch_size * settings.seq_len)


def _inheriting(settings: Settings, student_layers: int) -> Settings:
    """The recipe of a student that starts from its teacher's weights. It was chosen on very short runs.

    In those, the top layers of a base-size teacher were harder to match and made a worse student for NER and reading
    comprehension, and twice this Muon learning rate, reached in a few steps, undid what had been inherited.
    """
    distillation = DistillationConfig(
        layers=max(8, student_layers),  # no lower than the layer that the student's top one is inherited from
        loss="mse",
        middle_weight=0.5,
        pooled_weight=0.3,
        matching_only_share=0.5,
        passes=3,
        inherit=True,
    )
    return replace(
        settings,
        dropout=0.0,
        segment_overlap=0.5,
        single_segment_share=0.4,
        ramp=RampConfig(short_rows_share=0.9, halvings=2),
        start=InitConfig(local_attention=True, frequency_biases=True),  # for the generator
        detection=DetectionConfig(weight=2.0, sharing="none"),
        distillation=distillation,
        optimizer=OptimizerConfig(
            learning_rate=4e-4,
            warmup_steps=settings.steps // 20,
            muon_learning_rate=2e-3,
            generator_learning_rate=2e-3,
            beta2=0.98,
            bias_correction=True,
            weight_decay=0.0,
        ),
        eval_tokens=8192,
    )


def customise(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Apply a user's flags. Unless given, the warm-up scales with the steps, and Muon's learning rate with AdamW's."""
    for key in changes.keys() & _NOT_SETTABLE.keys():
        raise UserError(f"{key} cannot be given to --set. {_NOT_SETTABLE[key]}")
    changed = override(settings, changes, "Settings")
    if changed.objective_class.needs_teacher and (PRESETS[settings.preset].inherits or changed.distillation.inherit):
        settings = _inheriting(settings, changed.model.layers)
        changed = override(settings, changes, "Settings")
    if "optimizer.warmup_steps" not in changes:
        warmup_steps = round(settings.optimizer.warmup_steps * max(changed.steps, 0) / settings.steps)
        changed = replace(changed, optimizer=replace(changed.optimizer, warmup_steps=warmup_steps))
    if (muon_lr := settings.optimizer.muon_learning_rate) and "optimizer.muon_learning_rate" not in changes:
        muon_lr *= changed.optimizer.learning_rate / settings.optimizer.learning_rate
        changed = replace(changed, optimizer=replace(changed.optimizer, muon_learning_rate=muon_lr))
    if "detection.word_tokens" not in changes:
        word_tokens = _word_tokens(changed) if changed.detection.word_weight else 0
        changed = replace(changed, detection=replace(changed.detection, word_tokens=word_tokens))
    check(changed)
    return changed
