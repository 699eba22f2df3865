"""One optimiser for a run: clipping, fused AdamW and, if asked, Muon, with no wait for the device."""

from collections import defaultdict
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from chinese_electra.objectives.base import Objective
from chinese_electra.pretraining.muon import Muon, muon_flops
from chinese_electra.pretraining.settings import OptimizerConfig

# The paper's Adam has no bias correction. The fused kernel always corrects, but at this step the factor is 1.
STEP_PAST_CORRECTION = 1e6


class RecipeOptimizer(torch.optim.Optimizer):
    # Tells GradScaler to call step() without reading its overflow flag back. The step skips itself on the device.
    _step_supports_amp_scaling = True

    def __init__(self, objective: Objective, settings: OptimizerConfig, muon: Muon) -> None:
        super().__init__(_groups(objective, settings), {})
        self.settings, self._muon = settings, muon
        self.lr_scale = 1.0
        self.gradient_norm = torch.zeros(())
        self.tensors: dict[str, Tensor] = {}
        """All the state, by name. A checkpoint is loaded by copying into these."""
        first_step = 0.0 if settings.bias_correction else STEP_PAST_CORRECTION
        for group in self.param_groups:
            if group["muon"]:
                momentum = torch.zeros_like(torch.stack(_matrices(group, group["params"])))
                self.tensors[f"{group['names'][0]}.momentum"] = group["momentum"] = momentum
                continue
            group["mean"] = [torch.zeros_like(weight) for weight in group["params"]]
            group["square"] = [torch.zeros_like(weight) for weight in group["params"]]
            group["step"] = [weight.new_full((), first_step, dtype=torch.float32) for weight in group["params"]]
            for kind in ("mean", "square", "step"):
                self.tensors.update(zip((f"{name}.{kind}" for name in group["names"]), group[kind], strict=True))

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        weights = (weight for group in self.param_groups for weight in group["params"])
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        self.gradient_norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        clip_divisor = (self.gradient_norm / self.settings.clip_norm).clamp(min=1).float()
        skip = ~self.gradient_norm.isfinite()
        for group in self.param_groups:
            if any(weight.grad is not None for weight in group["params"]):
                (self._muon_step if group["muon"] else self._adamw_step)(group, clip_divisor, skip)

    def _adamw_step(self, group: dict[str, Any], clip_divisor: Tensor, skip: Tensor) -> None:
        has_gradient = [weight.grad is not None for weight in group["params"]]
        weights, means, squares, steps = (
            list(compress(group[kind], has_gradient)) for kind in ("params", "mean", "square", "step")
        )
        adamw(
            weights,
            [weight.grad for weight in weights],
            means,
            squares,
            [],
            steps,
            fused=True,
            grad_scale=clip_divisor,
            found_inf=skip.float(),
            amsgrad=False,
            beta1=self.settings.beta1,
            beta2=self.settings.beta2,
            lr=group["lr"] * self.lr_scale,
            weight_decay=group["decay"],
            eps=self.settings.epsilon,
            maximize=False,
        )

    def _muon_step(self, group: dict[str, Any], clip_divisor: Tensor, skip: Tensor) -> None:
        lr = group["lr"] * self.lr_scale
        self._muon.step(group["params"], group["momentum"], clip_divisor, skip, lr, group["decay"])


def optimizer_flops(objective: Objective, settings: OptimizerConfig) -> int:
    """The FLOPs of Muon's matrix products in one update of the objective's current stage."""
    groups = [group for group in _groups(objective, settings) if group["muon"] and objective.trains(group["names"][0])]
    return sum(muon_flops(*matrix.shape) for group in groups for matrix in _matrices(group, group["params"]))


def _matrices(group: dict[str, Any], tensors: list[Tensor]) -> list[Tensor]:
    """Muon treats the fused query, key and value as the three matrices that they are."""
    flat = (tensor.detach().flatten(1) for tensor in tensors)  # XLNet keeps its heads in a dimension of their own
    return [part for tensor in flat for part in tensor.chunk(group["parts"])]


def _groups(objective: Objective, settings: OptimizerConfig) -> list[dict[str, Any]]:
    groups: dict[tuple[Any, ...], list[tuple[str, Tensor]]] = defaultdict(list)
    for name, weight in objective.named_parameters():
        if not weight.requires_grad:
            continue
        is_matrix = weight.ndim > 1 and not name.endswith(("bias", "seg_embed"))  # XLNet's biases have heads too
        decay = settings.weight_decay if is_matrix else 0.0
        in_generator = name.startswith("generator.")
        in_layer = ".layers." in name or ".layer." in name
        if settings.muon_learning_rate and is_matrix and in_layer:
            parts = 3 if ".qkv." in name else 1
            groups[settings.muon_learning_rate, decay, (weight.shape, in_generator), parts].append((name, weight))
        else:
            own_lr = settings.generator_learning_rate if in_generator else None
            factor = 1 if in_generator or in_layer else settings.embedding_factor
            groups[own_lr or factor * settings.learning_rate, decay, None, 1].append((name, weight))
    return [
        {
            "names": [name for name, _ in members],
            "params": [weight for _, weight in members],
            "lr": lr,
            "decay": decay,
            "muon": shape is not None,
            "parts": parts,
        }
        for (lr, decay, shape, parts), members in groups.items()
    ]
