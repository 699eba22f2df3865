"""Output heads: how each stock head's logits are laid out, turned into probabilities, and trained.

Inference uses NumPy alone, so that a model can be served without torch. Only the methods for training import it.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from chinese_electra.tasks.features import IGNORED, Features, pad

if TYPE_CHECKING:
    from torch import Tensor


class Head:
    """One of the labels for the whole sequence. The other heads say how they differ from this one."""

    problem_type: ClassVar[str | None] = None
    """Tells the stock class, and its pipeline, which loss and activation to use."""
    gives_probabilities: ClassVar[bool] = True
    pools: ClassVar[bool] = True
    """Whether the head reads a single token of the sequence, such as `[CLS]`."""

    def shape_input(self, padded: np.ndarray) -> np.ndarray:
        """From (sequences, length) to the shape that the stock class takes."""
        return padded

    def unbatch(self, outputs: Mapping[str, np.ndarray], batch: Sequence[Features]) -> list[np.ndarray]:
        """The logits for each of `batch`, without padding, from the model's outputs by name."""
        return list(outputs["logits"])

    def activation(self, logits: np.ndarray) -> np.ndarray:
        """What a kind decodes: here, the softmax over the last axis."""
        weights = np.exp(logits - logits.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    def logits(
        self, outputs: Mapping[str, "Tensor"], batch: Sequence[Features], attention_mask: "Tensor | None"
    ) -> "Tensor":
        """The whole batch's, in fp32, with the alternatives that compete on the last axis."""
        return outputs["logits"].float()

    def targets(self, batch: Sequence[Features], length: int, label_count: int) -> np.ndarray:
        return pad([features.targets or [] for features in batch], 1, IGNORED)

    def target_count(self, features: Features) -> int:
        """How many terms `features` adds to the loss."""
        return 1

    def summed_loss(self, logits: "Tensor", targets: "Tensor", class_weights: "Tensor | None") -> "Tensor":
        """A sequence without targets, which only a teacher has labelled, adds nothing."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(
            logits.flatten(0, -2), targets.flatten(), class_weights, ignore_index=IGNORED, reduction="sum"
        )

    def summed_soft_loss(self, logits: "Tensor", soft_targets: "Tensor") -> "Tensor":
        """Against a teacher's outputs after `activation`. They are 0 wherever the logits are padding."""
        return -(soft_targets * logits.log_softmax(-1).masked_fill(soft_targets == 0, 0)).sum()


class MultilabelHead(Head):
    """A separate yes or no for each label."""

    problem_type = "multi_label_classification"

    def activation(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -logits))

    def targets(self, batch: Sequence[Features], length: int, label_count: int) -> np.ndarray:
        """Multi-hot, from the indices of the labels that apply. NaN for a sequence without targets."""
        targets = np.zeros((len(batch), label_count), np.float32)
        for row, features in zip(targets, batch, strict=True):
            if features.targets is None:
                row[:] = np.nan
            else:
                row[features.targets] = 1
        return targets

    def summed_loss(self, logits: "Tensor", targets: "Tensor", class_weights: "Tensor | None") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        is_known = (~targets.isnan()).float()
        return binary_cross_entropy_with_logits(
            logits, targets.nan_to_num(), is_known, pos_weight=class_weights, reduction="sum"
        )

    def summed_soft_loss(self, logits: "Tensor", soft_targets: "Tensor") -> "Tensor":
        return self.summed_loss(logits, soft_targets, None)


class RegressionHead(Head):
    """One number, trained by its squared error."""

    problem_type = "regression"
    gives_probabilities = False

    def activation(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def targets(self, batch: Sequence[Features], length: int, label_count: int) -> np.ndarray:
        return np.array([features.targets or [np.nan] for features in batch], np.float32)

    def summed_loss(self, logits: "Tensor", targets: "Tensor", class_weights: "Tensor | None") -> "Tensor":
        return (logits - targets.nan_to_num()).masked_fill(targets.isnan(), 0).square().sum()

    def summed_soft_loss(self, logits: "Tensor", soft_targets: "Tensor") -> "Tensor":
        return self.summed_loss(logits, soft_targets, None)


class TokenHead(Head):
    """A tag for each token: logits of shape (tokens, tags)."""

    pools = False

    def unbatch(self, outputs: Mapping[str, np.ndarray], batch: Sequence[Features]) -> list[np.ndarray]:
        return [logits[: len(features.ids)] for logits, features in zip(outputs["logits"], batch, strict=True)]

    def targets(self, batch: Sequence[Features], length: int, label_count: int) -> np.ndarray:
        return pad([features.targets or [] for features in batch], length, IGNORED)

    def target_count(self, features: Features) -> int:
        return len(features.owned)


class SpanHead(Head):
    """The first and the last token of a span: logits of shape (2, tokens)."""

    pools = False

    def unbatch(self, outputs: Mapping[str, np.ndarray], batch: Sequence[Features]) -> list[np.ndarray]:
        stacked = np.stack([outputs["start_logits"], outputs["end_logits"]], axis=1)
        return [logits[:, : len(features.ids)] for logits, features in zip(stacked, batch, strict=True)]

    def logits(
        self, outputs: Mapping[str, "Tensor"], batch: Sequence[Features], attention_mask: "Tensor | None"
    ) -> "Tensor":
        import torch

        logits = torch.stack([outputs["start_logits"], outputs["end_logits"]], dim=1).float()
        return logits if attention_mask is None else logits.masked_fill(attention_mask[:, None] == 0, -torch.inf)

    def targets(self, batch: Sequence[Features], length: int, label_count: int) -> np.ndarray:
        return pad([features.targets or [] for features in batch], 2, IGNORED)

    def target_count(self, features: Features) -> int:
        return 2


class ChoiceHead(Head):
    """One of a question's choices, each of which is a sequence: logits of shape (choices,)."""

    def shape_input(self, padded: np.ndarray) -> np.ndarray:
        """Questions differ in their number of choices, so each choice is passed as a question with only one."""
        return padded[:, None]

    def unbatch(self, outputs: Mapping[str, np.ndarray], batch: Sequence[Features]) -> list[np.ndarray]:
        return np.split(outputs["logits"][:, 0], np.cumsum([len(features.choices) for features in batch])[:-1])

    def logits(
        self, outputs: Mapping[str, "Tensor"], batch: Sequence[Features], attention_mask: "Tensor | None"
    ) -> "Tensor":
        from torch.nn.utils.rnn import pad_sequence

        by_question = outputs["logits"].float()[:, 0].split([len(features.choices) for features in batch])
        return pad_sequence(list(by_question), batch_first=True, padding_value=-np.inf)
