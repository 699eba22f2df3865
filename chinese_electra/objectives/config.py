"""The settings that an objective is built from. `pretraining.settings` adds those of training."""

from dataclasses import dataclass, field, replace
from typing import Literal

from chinese_electra.model.encoder import EmbeddingConfig, EncoderConfig

WITHOUT_AUXILIARY_LOSSES = {f"detection.{name}_weight": 0 for name in ("correction", "summary", "word", "matching")}


@dataclass(frozen=True)
class DetectionConfig:
    weight: float = 50.0
    """Weight of the detection loss. The generator's loss has weight 1."""
    temperature: float = 1.0
    sharing: Literal["none", "embeddings", "disentangled", "everything"] = "embeddings"
    generator: Literal["network", "bigram", "unigram", "uniform"] = "network"
    training: Literal["joint", "two-stage", "adversarial"] = "joint"
    generator_stage_share: float = 0.5
    """In two-stage training, the share of the steps that train the generator alone."""
    correction_weight: float = 0.0
    """Weight of an auxiliary loss: the discriminator also predicts the original token at each chosen position."""
    summary_weight: float = 0.0
    """Weight of an auxiliary loss: [CLS] predicts the bag of chosen tokens. `mlm` uses it too."""
    rival_summary_weight: float = 0.0
    """The same for `electra-15`, `replace-mlm`, `all-tokens-mlm` and `mask-proposal`. `fast` leaves it at 0."""
    word_weight: float = 0.0
    """Weight of an auxiliary loss, which `mlm` uses too: see `objectives.words`."""
    word_tokens: int = 0
    """Its word vectors are counted in at most this many tokens of the corpus."""
    matching_weight: float = 0.0
    """Weight of an auxiliary loss, which `mlm` uses too: see `objectives.matching`."""

    def for_rival(self) -> "DetectionConfig":
        """A rival that is built on `rtd` or `mlm` takes no auxiliary loss but `rival_summary_weight`'s."""
        return replace(
            self, correction_weight=0, summary_weight=self.rival_summary_weight, word_weight=0, matching_weight=0
        )


@dataclass(frozen=True)
class DistillationConfig:
    teacher: str = "google-bert/bert-base-chinese"
    layers: int = 6
    """The teacher's layer whose hidden states are the targets. With 0, only its word embeddings are used."""
    hidden: int = 768
    """The teacher's hidden size. A run reads it, and the next, from the teacher."""
    feed_forward: int | None = None
    """The teacher's feed-forward size, where it is not four times its hidden size."""
    weight: float = 5.0
    loss: Literal["cosine", "mse"] = "cosine"
    """`mse` first standardises each dimension of the teacher's hidden states."""
    middle_weight: float = 0.0
    """Relative weight of the same loss between the two models' middle layers."""
    pooled_weight: float = 0.0
    """Relative weight of a loss under which [CLS] matches the mean of the teacher's hidden states over the text."""
    matching_only_share: float = 0.0
    """Share of the run, from the start, in which the student reads the original text and only matches the teacher."""
    passes: int = 1
    """How often each sequence is trained on. With more than one, the teacher's hidden states are kept on disk."""
    inherit: bool = False
    """Initialise the student from the teacher's weights: see `model.shrinking`."""
    fit_tokens: int = 1 << 16
    """The size of the sample that the inherited initialisation is fitted on."""

    @property
    def target_layers(self) -> list[int]:
        if not self.layers:
            return []
        return [(self.layers + 1) // 2, self.layers] if self.middle_weight else [self.layers]

    @property
    def teacher_config(self) -> EncoderConfig:
        """For counting FLOPs, which the number of heads does not change."""
        return EncoderConfig(self.layers, self.hidden, 1, self.feed_forward or 4 * self.hidden)


@dataclass(frozen=True, kw_only=True)
class ObjectiveConfig:
    objective: str = "rtd"
    """A name in `registry.OBJECTIVES`."""
    model: EncoderConfig
    generator: EncoderConfig
    embeddings: EmbeddingConfig
    dropout: float = 0.1
    detection: DetectionConfig = field(default_factory=DetectionConfig)
    distillation: DistillationConfig = field(default_factory=DistillationConfig)
