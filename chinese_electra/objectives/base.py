"""What an objective declares about itself, and what the training loop asks of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from chinese_electra.model.encoder import Encoder
from chinese_electra.model.kernels import Kernels
from chinese_electra.model.networks import TRAINING, Network, network_macs
from chinese_electra.model.shrinking import Batches
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch, MaskingConfig, SequenceBatch, mask_sequences
from chinese_electra.text.vocabulary import SpecialIds

Metrics = dict[str, Tensor]
TeacherStates = Callable[[Tensor, Tensor], Tensor]
"""Maps the student's ids and segments to the teacher's hidden states, [batch, length, target layers, hidden]."""


class UpdateSize(NamedTuple):
    """Token counts of a whole update. Losses that are divided by them add up over micro-batches and processes."""

    tokens: int
    chosen: Tensor


class HealthCheck(NamedTuple):
    """A run has stalled if the held-out metric `loss` is no lower than the held-out metric `baseline`."""

    loss: str
    baseline: str
    symptom: str


class Objective(nn.Module, ABC):
    """A subclass builds its networks in `__init__`, and overrides the traits in which it differs."""

    detects: ClassVar[bool] = False
    """Whether the network to fine-tune is a discriminator."""
    can_continue: ClassVar[bool] = True
    """Whether it can start from a stock ELECTRA or BERT, with `--init-from`."""
    needs_teacher: ClassVar[bool] = False
    """Whether it learns from `distillation.teacher`."""
    shares_layers: ClassVar[bool] = False
    """Whether one layer serves at every depth."""
    has_absolute_positions: ClassVar[bool] = True
    """Whether `embeddings.positions` limits the sequence length."""
    has_one_schedule: ClassVar[bool] = False
    """Whether one learning-rate schedule spans the run. Otherwise each stage has its own."""
    leaves_weights_unused: bool = False
    """Whether a step may give some weights no gradient. DDP and CUDA graphs must know that beforehand."""
    health_check: ClassVar[HealthCheck] = HealthCheck(
        "mlm_loss", "frequency_guess_loss", "fills masks no better than guessing by frequency"
    )

    @classmethod
    def stock_family(cls, config: ObjectiveConfig) -> str:
        """The `model_type` of the export. BERT has no embedding projection, so an MLM that needs one is an ELECTRA."""
        return "electra" if cls.detects or config.embeddings.width != config.model.hidden else "bert"

    @classmethod
    def stages(cls, config: ObjectiveConfig) -> dict[str, float]:
        """Each stage's name, and the share of the run at which it begins."""
        return {"all": 0.0}

    def __init__(self, config: ObjectiveConfig) -> None:
        super().__init__()
        self.config = config
        self.stage = "all"
        self.teacher: TeacherStates | None = None
        """It is not a module, so no checkpoint holds it."""

    @abstractmethod
    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        """Return this micro-batch's share of `loss`, which is trained on, and of any other metric to log."""

    @abstractmethod
    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        """Return the held-out metrics."""

    @abstractmethod
    def networks(self) -> dict[str, Any]:
        """Return the networks to export, by the names of their folders. The one to fine-tune comes first."""

    def all_networks(self) -> list[Network]:
        """The exported networks, then those that only serve the training."""
        found = [*self.networks().values(), *self.children()]
        return [network for network in dict.fromkeys(found) if isinstance(network, Network)]

    def encoders(self) -> list[Encoder]:
        return list(dict.fromkeys(network.encoder for network in self.all_networks()))

    def use_kernels(self, kernels: Kernels) -> None:
        for encoder in self.encoders():
            encoder.training_kernels = kernels

    def mask(self, batch: SequenceBatch, masking: MaskingConfig, special: SpecialIds) -> MaskedBatch:
        return mask_sequences(batch, masking, special)

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """Forward and backward, in the current stage."""
        return TRAINING * sum(network_macs(network, length, slots) for network in self.all_networks())

    def trains(self, weight_name: str) -> bool:
        """Whether the current stage updates this weight."""
        return True

    def begin_stage(self) -> None:
        """Called before the first update of each stage."""

    def init_from_text(self, passages: Tensor) -> None:
        """Initialise what the objective estimates from a sample of the corpus, [passages, length]."""

    def init_from_teacher(self, batches: Batches) -> None:
        """Initialise what the objective estimates from `teacher`, once the networks have their initial weights."""

    def reset_stock_model(self) -> tuple[Tensor, Tensor] | None:
        """If it trains a Transformers model: initialise that again, and return its word embeddings and output bias."""
        return None
