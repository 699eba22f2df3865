"""The settings that an objective is built from. `pretraining.settings` adds those of training."""

from dataclasses import dataclass, field
from typing import Literal

from chinese_electra.model.encoder import EmbeddingConfig, EncoderConfig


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


@dataclass(frozen=True)
class DistillationConfig:
    teacher: str = "google-bert/bert-base-chinese"
    layers: int = 6
    """The teacher's layer whose hidden states are the targets. With 0, only its word embeddings are used."""
    hidden: int = 768
    """The teacher's hidden size."""
    weight: float = 5.0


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
