"""Run a stock PyTorch model for training or inference, with the padding and precision that suit its device."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from chinese_electra.finetuning.batches import gpu_pass_tokens
from chinese_electra.finetuning.inference import Runner
from chinese_electra.finetuning.loss import Loss, output_layer
from chinese_electra.finetuning.model_folder import OnnxNetwork
from chinese_electra.model.devices import DTYPES, without_cudnn_attention
from chinese_electra.model.kernels import Dropout, Linear, onednn_is_faster
from chinese_electra.tasks.features import FeatureEncoder, Features
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.settings import FinetuneSettings

_LARGE_HIDDEN_SIZE = 512
"""From here on, the work wasted on padding costs a CPU more than extra kernels do."""
# The activations that a layer keeps for the backward pass under autocast, for each token.
_BYTES_PER_DIMENSION = 48
_BYTES_PER_UNFUSED_SCORE = 24
# Families whose classifier reads only the first token, and whose layers are laid out as BERT's.
_FIRST_TOKEN_FAMILIES = ("bert", "electra", "roberta", "xlm-roberta")


@contextmanager
def _first_token_only(model: Any) -> Iterator[None]:
    """After the last layer's attention, compute the first token alone: the same logits, for 3/4 of a layer less."""
    config = model.config
    reads_first = config.model_type in _FIRST_TOKEN_FAMILIES and getattr(config, "summary_type", "first") == "first"
    if not reads_first or config.chunk_size_feed_forward or not isinstance(model, PreTrainedModel):
        yield
        return
    projection = model.base_model.encoder.layer[-1].attention.output
    with projection.register_forward_pre_hook(lambda _, inputs: tuple(states[:, :1] for states in inputs)):
        yield


def _output_in_fp32(model: Any) -> AbstractContextManager[Any]:
    """In 16 bits, a predicted score would have only three significant digits."""

    def recompute(layer: Any, inputs: tuple[torch.Tensor], _: torch.Tensor) -> torch.Tensor:
        with torch.autocast(inputs[0].device.type, enabled=False):
            return torch.nn.functional.linear(inputs[0].float(), layer.weight, layer.bias)

    return output_layer(model).register_forward_hook(recompute)


@dataclass
class ModelRunner(Runner):
    model: Any
    feature_encoder: FeatureEncoder
    kind: Kind
    labels: Sequence[str]
    settings: FinetuneSettings
    device: torch.device
    loss: Loss = field(default_factory=Loss)

    def __post_init__(self) -> None:
        if self.device.type != "cpu" or not isinstance(self.model, PreTrainedModel):
            return
        if self.settings.precision == "bf16":  # the CPU's fused attention is several times slower in bf16
            self.model.set_attn_implementation("eager")
        for module in self.model.base_model.modules():
            if type(module) is torch.nn.Linear and module.bias is not None:
                module.__class__ = Linear  # the same weights, through the faster matrix library
            elif type(module) is torch.nn.Dropout:
                module.__class__ = Dropout

    @property
    def _unwrapped(self) -> Any:
        """The model without its wrapper for several processes."""
        return getattr(self.model, "module", self.model)

    @property
    def inference_batch_tokens(self) -> int:
        return super().inference_batch_tokens if self.device.type == "cpu" else 4 * self.pass_tokens

    def padded_length(self, features: Features) -> int:
        return min(len(features.ids) + -len(features.ids) % self._pad_to_multiple_of, self.settings.max_length)

    @cached_property
    def _pad_to_multiple_of(self) -> int:
        """oneDNN compiles and keeps a kernel for each shape, and a GPU's tensor cores want multiples of 8."""
        on_cpu = self.device.type == "cpu"
        use_onednn = on_cpu and onednn_is_faster(torch.float32) and not isinstance(self.model, OnnxNetwork)
        if self.settings.precision == "fp32" and not use_onednn:
            return 1
        hidden_size = self._unwrapped.config.hidden_size
        return 2 if on_cpu and hidden_size >= _LARGE_HIDDEN_SIZE else 8

    @cached_property
    def pass_tokens(self) -> int:
        """The most tokens in one training pass. It is not stored, so a result's key is the same on every device."""
        settings = self.settings
        if self.device.type != "cuda":
            return settings.micro_batch_tokens
        if settings.gpu_micro_batch_tokens or settings.micro_batch_tokens != FinetuneSettings.micro_batch_tokens:
            return settings.gpu_micro_batch_tokens or settings.micro_batch_tokens
        config = self._unwrapped.config
        per_layer = _BYTES_PER_DIMENSION * config.hidden_size
        if config._attn_implementation != "sdpa":
            per_layer += _BYTES_PER_UNFUSED_SCORE * config.num_attention_heads * settings.max_length
        per_token = per_layer * config.num_hidden_layers * (2 if settings.precision == "fp32" else 1)
        card_bytes = torch.cuda.get_device_properties(self.device).total_memory
        return gpu_pass_tokens(per_token, card_bytes, settings.micro_batch_tokens)

    @cached_property
    def _takes_4d_mask(self) -> bool:
        """Given a 2D attention mask, Transformers waits for the device to learn whether it is all ones."""
        model = self._unwrapped
        is_fused = isinstance(model, PreTrainedModel) and model.config._attn_implementation == "sdpa"
        return is_fused and model.config.model_type in ("bert", "electra")

    @torch.inference_mode()
    def run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self.model.training:
            self.model.eval()
        outputs = self._forward(_to_device(inputs, self.device))
        return {name: values.float().cpu().numpy() for name, values in outputs.items() if name.endswith("logits")}

    def summed_loss(self, batch: Sequence[Features]) -> torch.Tensor:
        head, arrays = self.kind.head, self.inputs(batch)
        arrays["targets"] = head.targets(batch, arrays["input_ids"].shape[-1], len(self.labels))
        inputs = _to_device(arrays, self.device)
        targets = inputs.pop("targets")
        logits = head.logits(self._forward(inputs), batch, inputs.get("attention_mask"))
        return self.loss.summed(head, logits, targets, batch)

    def _forward(self, inputs: dict[str, torch.Tensor]) -> Mapping[str, torch.Tensor]:
        attention_mask, precision = inputs.get("attention_mask"), self.settings.precision
        if attention_mask is not None and attention_mask.ndim == 2 and self._takes_4d_mask:
            inputs = inputs | {"attention_mask": attention_mask.bool()[:, None, None, :]}
        needs_fp32_output = precision != "fp32" and not self.kind.head.gives_probabilities
        with (
            torch.autocast(self.device.type, DTYPES[precision], enabled=precision != "fp32"),
            nullcontext() if self.settings.cudnn_attention else without_cudnn_attention(self.device),
            _first_token_only(self._unwrapped) if self.kind.head.pools else nullcontext(),
            _output_in_fp32(self._unwrapped) if needs_fp32_output else nullcontext(),
        ):
            return vars(self.model(**inputs)) if isinstance(self.model, OnnxNetwork) else self.model(**inputs)


def _to_device(arrays: dict[str, np.ndarray], device: torch.device) -> dict[str, torch.Tensor]:
    """In one copy for each dtype, from pinned memory, so that the host need not wait for it."""
    tensors: dict[str, torch.Tensor] = {}
    for dtype in {array.dtype for array in arrays.values()}:
        alike = {name: array for name, array in arrays.items() if array.dtype == dtype}
        joined = torch.from_numpy(np.concatenate([array.ravel() for array in alike.values()]))
        if device.type == "cuda":
            joined = joined.pin_memory().to(device, non_blocking=True)
        parts = joined.split([array.size for array in alike.values()])
        tensors |= {name: part.view(array.shape) for (name, array), part in zip(alike.items(), parts, strict=True)}
    return tensors
