"""The training loss: a head's own, with class weights, rescaled outputs and a teacher's soft targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from chinese_electra.tasks.features import Features
from chinese_electra.tasks.heads import Head


@dataclass(frozen=True)
class Loss:
    class_weights: Tensor | None = None
    scale: float = 1.0
    shift: Tensor | None = None
    """In training, the model's outputs stand for `outputs * scale + shift`. See `Kind.output_scaling`."""
    teacher_weight: float = 0.0
    temperature: float = 1.0

    def summed(self, head: Head, logits: Tensor, targets: Tensor, batch: Sequence[Features]) -> Tensor:
        if self.shift is not None:
            logits = logits * self.scale + self.shift
        loss = head.summed_loss(logits, targets, self.class_weights)
        if self.teacher_weight:
            # The square keeps the gradient's size independent of the temperature (Hinton et al. 2015).
            soft = self.temperature**2 * head.summed_soft_loss(logits / self.temperature, _soft_targets(batch, logits))
            loss = (1 - self.teacher_weight) * loss + self.teacher_weight * soft
        return loss if self.scale == 1 else loss / self.scale**2


def _soft_targets(batch: Sequence[Features], logits: Tensor) -> Tensor:
    """Padded with zeros to the shape of `logits`."""
    padded = np.zeros(logits.shape, np.float32)
    for target, features in zip(padded, batch, strict=True):
        assert features.soft_targets is not None
        target[tuple(map(slice, features.soft_targets.shape))] = features.soft_targets
    return torch.from_numpy(padded).to(logits.device)


def output_layer(model: Any) -> torch.nn.Linear:
    return [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]


@torch.no_grad()
def rescale_outputs(model: Any, scale: float, shift: np.ndarray) -> None:
    """Fold `outputs * scale + shift` into the last layer, so that stock code and ONNX files need nothing more."""
    layer = output_layer(model)
    layer.weight.mul_(scale)
    layer.bias.mul_(scale).add_(torch.as_tensor(shift).to(layer.bias))
