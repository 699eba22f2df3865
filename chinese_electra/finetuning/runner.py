"""A stock model with what it takes to run rows through it: padding, precision and a kind's decoding."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from chinese_electra.finetuning.batches import gpu_pass_tokens, micro_batches
from chinese_electra.finetuning.model_folder import OnnxNetwork
from chinese_electra.model.devices import DTYPES, without_cudnn_attention
from chinese_electra.model.kernels import Dropout, Linear, onednn_is_faster
from chinese_electra.tasks.features import IGNORED, FeatureEncoder, Features
from chinese_electra.tasks.kinds.base import Kind, Prediction
from chinese_electra.tasks.settings import FinetuneSettings

# On a CPU, larger passes fall out of the cache and run slower.
_CPU_PREDICTION_TOKENS = 1024
_WIDTH_WHERE_PADDING_COSTS_MORE = 512
# What a layer keeps for the backward pass under autocast, for each token.
_BYTES_PER_DIMENSION = 48
_BYTES_PER_UNFUSED_SCORE = 24
# Families whose classifier reads only the first token, and whose layers are laid out as BERT's.
_FIRST_TOKEN_FAMILIES = ("bert", "electra", "roberta", "xlm-roberta")


@contextmanager
def _first_token_only(model: Any) -> Iterator[None]:
    """After the last attention, carry on with the first token alone: the same logits for 3/4 of a layer less."""
    model = getattr(model, "module", model)
    config = model.config
    reads_first = config.model_type in _FIRST_TOKEN_FAMILIES and getattr(config, "summary_type", "first") == "first"
    if not reads_first or config.chunk_size_feed_forward or not isinstance(model, PreTrainedModel):
        yield
        return
    projection = model.base_model.encoder.layer[-1].attention.output
    with projection.register_forward_pre_hook(lambda _, inputs: tuple(states[:, :1] for states in inputs)):
        yield


@dataclass
class ModelRunner:
    model: Any
    feature_encoder: FeatureEncoder
    kind: Kind
    labels: Sequence[str]
    settings: FinetuneSettings
    device: torch.device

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

    def padded_length(self, row: Features) -> int:
        return min(len(row.ids) + -len(row.ids) % self._length_step, self.settings.max_length)

    @cached_property
    def _length_step(self) -> int:
        """oneDNN compiles and keeps a kernel for each shape, and a GPU's tensor cores want multiples of 8."""
        on_cpu = self.device.type == "cpu"
        use_onednn = on_cpu and onednn_is_faster(torch.float32) and not isinstance(self.model, OnnxNetwork)
        if self.settings.precision == "fp32" and not use_onednn:
            return 1
        width = getattr(self.model, "module", self.model).config.hidden_size
        return 2 if on_cpu and width >= _WIDTH_WHERE_PADDING_COSTS_MORE else 8

    @cached_property
    def pass_tokens(self) -> int:
        """The most tokens in one training pass. It is not stored, so a result's key is the same on every device."""
        settings = self.settings
        if self.device.type != "cuda":
            return settings.micro_batch_tokens
        if settings.gpu_micro_batch_tokens or settings.micro_batch_tokens != FinetuneSettings.micro_batch_tokens:
            return settings.gpu_micro_batch_tokens or settings.micro_batch_tokens
        config = getattr(self.model, "module", self.model).config
        per_layer = _BYTES_PER_DIMENSION * config.hidden_size
        if config._attn_implementation != "sdpa":
            per_layer += _BYTES_PER_UNFUSED_SCORE * config.num_attention_heads * settings.max_length
        per_token = per_layer * config.num_hidden_layers * (2 if settings.precision == "fp32" else 1)
        card_bytes = torch.cuda.get_device_properties(self.device).total_memory
        return gpu_pass_tokens(per_token, card_bytes, settings.micro_batch_tokens)

    @cached_property
    def _takes_ready_mask(self) -> bool:
        """Given the usual attention mask, Transformers waits for the device to learn whether it is all ones."""
        model = getattr(self.model, "module", self.model)
        is_fused = isinstance(model, PreTrainedModel) and model.config._attn_implementation == "sdpa"
        return is_fused and model.config.model_type in ("bert", "electra")

    def tokens(self, row: Features) -> int:
        """What a row adds to a forward pass."""
        return self.padded_length(row) * (len(row.choices) or 1)

    def logits(self, rows: Sequence[Features]) -> torch.Tensor:
        """In fp32, with the choice in the last dimension: (rows, labels), (rows, tokens, tags) or (rows, 2, tokens)."""
        return self._forward(rows, with_targets=False)[0]

    def summed_loss(self, rows: Sequence[Features]) -> torch.Tensor:
        logits, targets = self._forward(rows, with_targets=True)
        return functional.cross_entropy(logits.flatten(0, -2), targets.flatten(), ignore_index=IGNORED, reduction="sum")

    def _forward(self, rows: Sequence[Features], *, with_targets: bool) -> tuple[torch.Tensor, torch.Tensor]:
        is_choice, reads_one_token = self.kind.predicts == "choice", self.kind.predicts in ("row", "choice")
        counts = [len(row.choices) for row in rows]
        answers = [row.targets for row in rows] if with_targets else []
        rows = [choice for row in rows for choice in row.choices or [row]]
        # Only a head that reads the last token, as XLNet's does, needs the padding on the left.
        left = self.feature_encoder.pads_left and reads_one_token
        width = max(map(self.padded_length, rows))
        arrays = {"input_ids": _pad([row.ids for row in rows], width, self.feature_encoder.pad_id, left)}
        if self.feature_encoder.uses_type_ids:
            arrays["token_type_ids"] = _pad([row.type_ids for row in rows], width, 0, left)
        if any(len(row.ids) < width for row in rows):
            arrays["attention_mask"] = _pad([[1] * len(row.ids) for row in rows], width, 0, left)
        arrays["targets"] = _pad(answers, {"token": width, "span": 2}.get(self.kind.predicts, 1), IGNORED)
        inputs = _to_device(arrays, self.device)
        targets = inputs.pop("targets")
        attention_mask = inputs.get("attention_mask")
        if attention_mask is not None and not is_choice and self._takes_ready_mask:
            inputs["attention_mask"] = attention_mask.bool()[:, None, None, :]
        if is_choice:  # each as a question of one choice, since questions differ in how many they have
            inputs = {name: values[:, None] for name, values in inputs.items()}
        precision = self.settings.precision
        with (
            torch.autocast(self.device.type, DTYPES[precision], enabled=precision != "fp32"),
            nullcontext() if self.settings.cudnn_attention else without_cudnn_attention(self.device),
            _first_token_only(self.model) if reads_one_token else nullcontext(),
        ):
            output = self.model(**inputs)
        if is_choice:
            return pad_sequence(list(output.logits.float()[:, 0].split(counts)), True, -torch.inf), targets
        if self.kind.predicts != "span":
            return output.logits.float(), targets
        logits = torch.stack([output.start_logits, output.end_logits], dim=1).float()
        if attention_mask is not None:
            logits = logits.masked_fill(attention_mask[:, None] == 0, -torch.inf)
        return logits, targets

    @torch.inference_mode()
    def predict(self, examples: Sequence[Any]) -> list[Prediction]:
        self.model.eval()
        groups = self.kind.encode(examples, self.feature_encoder, self.settings)
        rows = [row for group in groups for row in group]
        most_tokens = _CPU_PREDICTION_TOKENS if self.device.type == "cpu" else 4 * self.pass_tokens
        outputs: dict[int, np.ndarray] = {}
        for batch in micro_batches(range(len(rows)), list(map(self.tokens, rows)), most_tokens):
            probabilities = self.logits([rows[index] for index in batch]).softmax(-1).cpu().numpy()
            outputs.update(zip(batch, probabilities, strict=True))
        in_order = (outputs[index] for index in range(len(rows)))
        return [
            self.kind.decode(example, [(row, next(in_order)) for row in group], self.labels, self.settings)
            for example, group in zip(examples, groups, strict=True)
        ]


def _pad(rows: Sequence[list[int]], width: int, filler: int, left: bool = False) -> np.ndarray:
    padded = np.full((len(rows), width), filler, dtype=np.int64)
    for line, row in zip(padded, rows, strict=True):
        start = len(line) - len(row) if left else 0
        line[start : start + len(row)] = row
    return padded


def _to_device(arrays: dict[str, np.ndarray], device: torch.device) -> dict[str, torch.Tensor]:
    """In one copy from pinned memory, which the host need not wait for."""
    joined = torch.from_numpy(np.concatenate([array.ravel() for array in arrays.values()]))
    if device.type == "cuda":
        joined = joined.pin_memory().to(device, non_blocking=True)
    parts = joined.split([array.size for array in arrays.values()])
    return {name: part.view(array.shape) for (name, array), part in zip(arrays.items(), parts, strict=True)}
