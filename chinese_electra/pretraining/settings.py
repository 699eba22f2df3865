"""Every setting of a run. `--set` takes these names, dotted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.schema import build
from chinese_electra.common.storage import describe_changes
from chinese_electra.corpus.shards import MIN_SEQ_LEN
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskingConfig
from chinese_electra.objectives.registry import OBJECTIVES, TRAINING_VARIANTS, objective_class
from chinese_electra.pretraining.run_folder import RUN_RECORD


@dataclass(frozen=True)
class InitConfig:
    """How the initialisation departs from the stock truncated normal. `model.initialisation` describes each part."""

    local_attention: bool = False
    peak_logit: float = 6.0
    matching_head: bool = False
    """Needs `local_attention`."""
    alignment_head: bool = False
    """Needs `matching_head`, and at least two layers of three heads."""
    counted_table: bool = False
    """Word embeddings from an SVD of co-occurrence counts."""
    counted_tokens: int = 1 << 22
    topic_share: float = 0.0
    frequency_biases: bool = False


@dataclass(frozen=True)
class RampConfig:
    """A sequence-length ramp: the first `short_rows_share` of the steps take more sequences, of `short_row` tokens."""

    short_rows_share: float = 0.0
    short_row: int = 128
    halvings: int = 0
    """The short steps take turns among `short_row` and this many shorter lengths, each half the one before."""


@dataclass(frozen=True)
class OptimizerConfig:
    learning_rate: float
    warmup_steps: int
    hold_share: float = 0.0
    """Share of the run before the linear decay to zero begins."""
    muon_learning_rate: float | None = None
    """If set, Muon trains the layers' matrices with this learning rate, and AdamW trains the rest."""
    generator_learning_rate: float | None = None
    """If set, AdamW's learning rate for the generator's own weights."""
    embedding_factor: float = 1.0
    """The embeddings and the main network's heads take this many times `learning_rate`."""
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-6
    bias_correction: bool = False
    weight_decay: float = 0.01
    clip_norm: float = 1.0
    hold_end_rate: float = 1.0
    """Share of the peak learning rate at the end of the hold. Below 1, the hold is a gentle slope."""


@dataclass(frozen=True)
class Extension:
    """Where `--extend` took a run up."""

    step: int
    planned_steps: int
    """The length of the run that was extended."""
    first_sequence: int
    lr_scale: float
    """The share of the peak learning rate that the run had at `step`."""
    has_optimizer_state: bool = True


@dataclass(frozen=True, kw_only=True)
class Settings(ObjectiveConfig):
    preset: str
    recipe: str
    optimizer: OptimizerConfig
    steps: int
    batch_size: int
    seq_len: int
    seed: int = 0
    init_from: str | None = None
    repeats: int | None = None
    """If set, only a slice of the corpus is used: one small enough to be seen this many times."""
    segment_overlap: float = 0.0
    """Share of the pairs of segments in which the shorter repeats spans of the longer."""
    single_segment_share: float = 0.1
    """Share of the sequences that are one segment, not a pair."""
    start: InitConfig = field(default_factory=InitConfig)
    masking: MaskingConfig = field(default_factory=MaskingConfig)
    ramp: RampConfig = field(default_factory=RampConfig)
    extensions: tuple[Extension, ...] = ()
    """Oldest first. Steps are counted from the start of the first run."""

    # The rest say how the work is done, not what is computed, and may change when a run resumes.
    # None leaves the choice to `autotune` or the loop, by the machine and the length of the run.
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
    keep_every: int | None = None
    """Steps between the checkpoints that are kept for good. None keeps each tenth of the run, and 0 keeps none."""
    log_every: int = 10
    eval_every: int | None = None
    eval_tokens: int = 32768
    teacher_cache: str | None = None
    """A folder for the teacher's hidden states, which runs may share. Otherwise a run keeps its own until it ends."""
    teacher_cache_gb: float = 20.0
    score_every: int | None = None
    score_suite: str = "quickstart"
    score_gpu: str | None = None
    """A GPU that does not train, as CUDA_VISIBLE_DEVICES would name it. Otherwise checkpoints are scored on the CPU."""
    tracker: Literal["wandb", "swanlab", "mlflow"] | None = None

    def __post_init__(self) -> None:
        require_choice("objective", self.objective, OBJECTIVES)

    @property
    def objective_class(self) -> type[Objective]:
        return objective_class(self)

    @property
    def detects(self) -> bool:
        return self.objective_class.detects

    @property
    def stock_family(self) -> str:
        return self.objective_class.stock_family(self)

    @property
    def first_step(self) -> int:
        """The steps before this one were taken by the run that this one extends."""
        return self.extensions[-1].step if self.extensions else 0

    def is_scored(self, step: int) -> bool:
        return self.score_every is not None and (step % self.score_every == 0 or step == self.steps)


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
    "keep_every",
    "log_every",
    "eval_every",
    "eval_tokens",
    "teacher_cache",
    "teacher_cache_gb",
    "score_every",
    "score_suite",
    "score_gpu",
    "tracker",
)

_AT_LEAST = {
    0: "steps seed optimizer.warmup_steps optimizer.weight_decay detection.weight masking.hidden_share "
    "detection.correction_weight detection.summary_weight detection.rival_summary_weight distillation.layers "
    "distillation.weight distillation.middle_weight distillation.pooled_weight segment_overlap single_segment_share "
    "detection.word_weight detection.word_tokens detection.matching_weight ramp.halvings teacher_cache_gb keep_every",
    1: "batch_size repeats micro_batch save_every log_every eval_every eval_tokens start.counted_tokens "
    "distillation.passes distillation.fit_tokens score_every "
    "distillation.hidden model.layers model.hidden model.heads model.feed_forward "
    "generator.layers generator.hidden generator.heads generator.feed_forward",
    2: "keep_checkpoints embeddings.segments",  # one checkpoint alone leaves nothing to fall back to
    MIN_SEQ_LEN: "seq_len embeddings.width ramp.short_row",
}
_POSITIVE = (
    "optimizer.learning_rate optimizer.muon_learning_rate optimizer.generator_learning_rate optimizer.epsilon "
    "optimizer.embedding_factor optimizer.clip_norm optimizer.hold_end_rate detection.temperature masking.rate "
    "start.peak_logit"
)
_SHARES = (
    "dropout masking.rate optimizer.hold_share optimizer.beta1 optimizer.beta2 start.topic_share ramp.short_rows_share "
    "detection.generator_stage_share distillation.matching_only_share"
)


def stored_settings(run: Path, record: Mapping[str, Any]) -> Settings:
    return build(Settings, record.get("settings", {}), run / RUN_RECORD.file_name)


def differences(before: Settings, after: Settings, keys: Iterable[str]) -> list[str]:
    """Describe each of these dotted settings that differs."""
    names = sorted(keys)
    old, new = ({name: attrgetter(name)(each) for name in names} for each in (before, after))
    return describe_changes(old, new)


def check(settings: Settings) -> None:
    """Refuse values that would fail later, or train nothing."""

    def require(keys: str, holds: Callable[..., bool], rule: str) -> None:
        for key in keys.split():
            value: Any = attrgetter(key)(settings)
            if value is not None and not holds(value):
                raise UserError(f"{key} is {value}; it must be {rule}.")

    for least, keys in _AT_LEAST.items():
        require(keys, lambda value, least=least: value >= least, f"at least {least}")
    require(_POSITIVE, lambda value: value > 0, "above 0")
    require(_SHARES, lambda value: 0 <= value < 1, "at least 0 and below 1")
    at_most_one = "masking.hidden_share optimizer.hold_end_rate segment_overlap single_segment_share"
    require(at_most_one, lambda value: value <= 1, "at most 1")
    shortest = min(settings.ramp.short_row, settings.seq_len) >> settings.ramp.halvings
    require("ramp.halvings", lambda _: shortest >= MIN_SEQ_LEN, f"small enough to leave {MIN_SEQ_LEN} tokens")
    if not settings.distillation.layers:
        matching = "distillation.middle_weight distillation.pooled_weight distillation.matching_only_share"
        require(matching, lambda value: value == 0, "0 when distillation.layers is 0")
        require("distillation.loss", lambda value: value == "cosine", "cosine when distillation.layers is 0")
    if settings.distillation.inherit:
        require("objective", lambda _: settings.objective_class.needs_teacher, "distil for distillation.inherit")
        require("detection.sharing", lambda value: value != "disentangled", "another for distillation.inherit")
    if not settings.optimizer.hold_share:
        require("optimizer.hold_end_rate", lambda value: value == 1, "1 unless optimizer.hold_share is above 0")
    require("seed steps", lambda value: value < 1 << 32, "below 2^32")
    if supported := TRAINING_VARIANTS.get(settings.detection.training):
        reason = f"for detection.training={settings.detection.training}"
        require("objective", lambda value: value in supported, f"{' or '.join(supported)} {reason}")
        require("detection.generator", lambda value: value == "network", f"network {reason}")
    positions = settings.embeddings.positions
    require("seq_len", lambda value: value <= positions, f"at most the model's {positions} positions")
    for name, heads in (("model", settings.model.heads), ("generator", settings.generator.heads)):
        rule = f"a multiple of {name}.heads ({heads}), 4 or more a head"
        require(f"{name}.hidden", lambda value, heads=heads: value % heads == 0 and value >= 4 * heads, rule)
