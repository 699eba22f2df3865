"""Every setting of a run. `--set` takes these names, dotted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from chinese_electra.common.errors import UserError
from chinese_electra.corpus.shards import SHORTEST_ROW
from chinese_electra.model.encoder import EmbeddingConfig, EncoderConfig
from chinese_electra.objectives.distillation import DistillationConfig
from chinese_electra.objectives.generation import DetectionConfig
from chinese_electra.objectives.masking import MaskingConfig

ObjectiveName = Literal[
    "rtd", "mlm", "electra-15", "replace-mlm", "all-tokens-mlm", "mask-proposal", "albert", "xlnet", "distil"
]
OBJECTIVES = get_args(ObjectiveName)
DETECTING = ("rtd", "electra-15", "distil")
"""The objectives whose model to fine-tune is a discriminator."""


@dataclass(frozen=True)
class InitConfig:
    """How the starting weights depart from the stock truncated normal."""

    local_attention: bool = False
    peak_logit: float = 6.0
    matching_head: bool = False
    """It builds on local attention, and does nothing without it."""
    alignment_head: bool = False
    """It builds on the matching head, and needs two layers of three heads or more."""
    counted_table: bool = False
    counted_tokens: int = 1 << 22
    topic_share: float = 0.0
    frequency_biases: bool = False


@dataclass(frozen=True)
class RampConfig:
    """The share of the steps, from the first on, that take more and shorter rows, so that only the last are long."""

    short_rows_share: float = 0.0
    short_row: int = 128


@dataclass(frozen=True)
class OptimizerConfig:
    learning_rate: float
    warmup_steps: int
    hold_share: float = 0.0
    """Share of the run before the linear decay to zero begins."""
    muon_learning_rate: float | None = None
    """If set, the layers' matrices are trained by Muon at this rate, and the rest by AdamW."""
    generator_learning_rate: float | None = None
    """If set, the AdamW rate of the generator's own weights."""
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-6
    bias_correction: bool = False
    weight_decay: float = 0.01
    clip_norm: float = 1.0
    hold_end_rate: float = 1.0
    """Share of the peak rate that is left when the hold ends. Below 1, the hold is a gentle slope."""


@dataclass(frozen=True)
class Settings:
    preset: str
    recipe: str
    model: EncoderConfig
    generator: EncoderConfig
    embeddings: EmbeddingConfig
    optimizer: OptimizerConfig
    steps: int
    batch_size: int
    seq_len: int
    objective: ObjectiveName = "rtd"
    seed: int = 0
    dropout: float = 0.1
    init_from: str | None = None
    repeats: int | None = None
    """If set, only a slice of the corpus is used: one small enough to be seen this many times."""
    segment_overlap: float = 0.0
    """Share of the pairs of segments in which the shorter repeats spans of the longer."""
    start: InitConfig = field(default_factory=InitConfig)
    masking: MaskingConfig = field(default_factory=MaskingConfig)
    detection: DetectionConfig = field(default_factory=DetectionConfig)
    ramp: RampConfig = field(default_factory=RampConfig)
    distillation: DistillationConfig = field(default_factory=DistillationConfig)

    # The rest say how the work is done, not what is computed, and may change when a run resumes. None means "choose".
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    micro_batch: int | None = None
    activation_checkpointing: bool | None = None
    compile: bool | None = None
    bf16_residual: bool | None = None
    compile_loss: bool | None = None
    compile_heads: bool | None = None
    pad_vocabulary: bool | None = None
    compile_muon: bool | None = None
    shard_muon: bool | None = None
    cuda_graphs: bool | None = None
    save_every: int | None = None
    keep_checkpoints: int = 3
    log_every: int = 10
    eval_every: int | None = None
    eval_tokens: int = 32768

    @property
    def detects(self) -> bool:
        return self.objective in DETECTING


SWITCHES = (
    "compile",
    "bf16_residual",
    "compile_loss",
    "compile_heads",
    "pad_vocabulary",
    "compile_muon",
    "shard_muon",
    "cuda_graphs",
)
"""The ways to make a step faster."""
FREE_TO_CHANGE = (
    "precision",
    "micro_batch",
    "activation_checkpointing",
    *SWITCHES,
    "save_every",
    "keep_checkpoints",
    "log_every",
    "eval_every",
    "eval_tokens",
)

_STACK_FIELDS = ("layers", "hidden", "heads", "feed_forward")
_AT_LEAST = {
    0: "steps seed optimizer.warmup_steps optimizer.weight_decay detection.weight masking.hidden_share "
    "detection.correction_weight detection.summary_weight detection.rival_summary_weight distillation.layers "
    "distillation.weight segment_overlap",
    1: "batch_size repeats micro_batch save_every log_every eval_every eval_tokens start.counted_tokens "
    "distillation.hidden "
    + " ".join(f"{encoder_config}.{name}" for encoder_config in ("model", "generator") for name in _STACK_FIELDS),
    2: "keep_checkpoints embeddings.segments",  # one checkpoint alone leaves nothing to fall back to
    SHORTEST_ROW: "seq_len embeddings.width ramp.short_row",
}
_POSITIVE = (
    "optimizer.learning_rate optimizer.muon_learning_rate optimizer.generator_learning_rate optimizer.epsilon "
    "optimizer.clip_norm optimizer.hold_end_rate detection.temperature masking.rate start.peak_logit"
)
_SHARES = (
    "dropout masking.rate optimizer.hold_share optimizer.beta1 optimizer.beta2 start.topic_share ramp.short_rows_share "
    "detection.generator_stage_share"
)


def check(settings: Settings) -> None:
    """Refuse values that would fail later, or train nothing."""

    def require(keys: str, holds: Any, rule: str) -> None:
        for key in keys.split():
            value: Any = settings
            for name in key.split("."):
                value = getattr(value, name)
            if value is not None and not holds(value):
                raise UserError(f"{key} is {value}; it must be {rule}.")

    for least, keys in _AT_LEAST.items():
        require(keys, lambda value, least=least: value >= least, f"at least {least}")
    require(_POSITIVE, lambda value: value > 0, "above 0")
    require(_SHARES, lambda value: 0 <= value < 1, "at least 0 and below 1")
    require("masking.hidden_share optimizer.hold_end_rate segment_overlap", lambda value: value <= 1, "at most 1")
    if not settings.optimizer.hold_share:
        require("optimizer.hold_end_rate", lambda value: value == 1, "1 unless optimizer.hold_share is above 0")
    require("seed steps", lambda value: value < 1 << 32, "below 2^32")
    if settings.detection.training != "joint":
        reason = f"for detection.training={settings.detection.training}"
        require("objective", lambda value: value == "rtd", f"rtd {reason}")
        require("detection.generator", lambda value: value == "network", f"network {reason}")
    positions = settings.embeddings.positions
    require("seq_len", lambda value: value <= positions, f"at most the model's {positions} positions")
    for name, encoder_config in (("model", settings.model), ("generator", settings.generator)):
        fits = encoder_config.hidden % encoder_config.heads == 0 and encoder_config.hidden >= 4 * encoder_config.heads
        require(
            f"{name}.hidden",
            lambda _, fits=fits: fits,
            f"a multiple of {name}.heads ({encoder_config.heads}), 4 or more a head",
        )


def with_present_names(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`detection.share_embeddings`, true or false, is still taken: as `detection.sharing`."""
    present = dict(values)
    if (shared := present.pop(f"{prefix}share_embeddings", None)) is not None:
        if str(shared).lower() not in ("true", "yes", "false", "no"):
            raise UserError(f"detection.share_embeddings should be true or false; found {shared!r}.")
        present[f"{prefix}sharing"] = "embeddings" if str(shared).lower() in ("true", "yes") else "none"
    return present
