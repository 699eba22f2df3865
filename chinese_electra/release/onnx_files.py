"""Convert a stock folder to ONNX, for any batch and length, and check each file against PyTorch."""

import logging
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import PARTIAL_SUFFIX, flush_to_disk
from chinese_electra.finetuning import loading
from chinese_electra.finetuning.model_folder import ONNX_FILES, OnnxNetwork
from chinese_electra.release.verify import random_inputs

_OPSET = 18
# Relative RMS error of the logits. The limit for int8 catches a broken file, not a small loss of accuracy.
_MAX_ERROR = {"onnx": 1e-3, "onnx-int8": 0.5}
_CHECKED_SHAPES = ((1, 5), (4, 29), (2, 70))  # batch size, sequence length
_MAX_FILE_BYTES = 2_000_000_000


class _Graph(nn.Module):
    """Positional inputs and named outputs. A pretrained model also returns its last hidden state."""

    def __init__(self, model: Any, input_names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.input_names = model, input_names
        self.is_pretrained = type(model).__name__.endswith(("ForPreTraining", "ForMaskedLM"))

    def named_outputs(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        output = self.model(**inputs, output_hidden_states=self.is_pretrained)
        if "start_logits" in output:
            return {name: output[name] for name in ("start_logits", "end_logits")}
        return {"logits": output[0]} | ({"last_hidden_state": output.hidden_states[-1]} if self.is_pretrained else {})

    def forward(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(self.named_outputs(dict(zip(self.input_names, inputs, strict=True))).values())


@torch.no_grad()
def write_onnx(folder: Path, runtimes: Sequence[str]) -> dict[str, float]:
    """Add these of `ONNX_FILES` to `folder`, all or none, and return each one's error."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # before onnxruntime is imported, or it sends usage data
    model = loading.load_as_saved(folder)
    model.set_attn_implementation("eager")
    if model.config.model_type == "xlnet":
        raise UserError("XLNet's relative attention cannot be converted for sequences of any length. Leave out --onnx.")
    if 4 * model.num_parameters() > _MAX_FILE_BYTES:
        raise UserError("One ONNX file holds at most 2 GB, and this model is larger. Leave out --onnx.")
    tokenizer = loading.load_tokenizer(str(folder), model.config)
    positions = loading.model_traits(model.config).positions or 512
    batches = [_padded_batch(model, tokenizer, size, min(length, positions)) for size, length in _CHECKED_SHAPES]
    example = _padded_batch(model, tokenizer, 3, 8)
    graph = _Graph(model, list(example)).eval()

    scratch = folder / f"onnx{PARTIAL_SUFFIX}"
    paths = {
        runtime: scratch / name.name if runtime in runtimes else folder / name for runtime, name in ONNX_FILES.items()
    }
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        with _quietly():
            if "onnx" in runtimes:
                _convert(graph, example, paths["onnx"])
            if "onnx-int8" in runtimes:
                _quantise(paths["onnx"], paths["onnx-int8"])
        errors = {runtime: _checked_error(graph, runtime, paths[runtime], batches) for runtime in runtimes}
        for runtime in runtimes:
            (folder / ONNX_FILES[runtime]).parent.mkdir(exist_ok=True)
            flush_to_disk(paths[runtime])
            paths[runtime].replace(folder / ONNX_FILES[runtime])
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return errors


def _padded_batch(model: Any, tokenizer: Any, batch_size: int, length: int) -> dict[str, Tensor]:
    inputs = random_inputs(len(tokenizer), batch_size, length, model, tokenizer)
    mask = torch.ones_like(inputs["input_ids"])
    mask[1:, ..., -length // 3 :] = 0
    return {"input_ids": inputs.pop("input_ids"), "attention_mask": mask, **inputs}


def _convert(graph: _Graph, example: Mapping[str, Tensor], path: Path) -> None:
    axes = ("batch", "length") if example["input_ids"].ndim == 2 else ("batch", "choices", "length")
    program = torch.onnx.export(
        graph,
        (tuple(example.values()),),
        input_names=list(example),
        output_names=list(graph.named_outputs(example)),
        dynamic_shapes=(tuple(dict(enumerate(axes)) for _ in example),),
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    proto = program.model_proto
    body = proto.graph
    # The exporter records a stack trace for every node, which would publish this machine's paths.
    parts: list[Any] = [proto, body, *body.node, *body.input, *body.output, *body.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    body.ClearField("value_info")  # the quantiser infers the shapes itself, and fails on these
    onnx.save(proto, path)


def _quantise(source: Path, target: Path) -> None:
    """Seven-bit weights: with eight, the products overflow on processors that lack VNNI."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    quantize_dynamic(
        onnx.load(source),
        target,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,
        weight_type=QuantType.QInt8,
    )


def _checked_error(graph: _Graph, runtime: str, path: Path, batches: Sequence[Mapping[str, Tensor]]) -> float:
    network, errors, magnitudes = OnnxNetwork(path, graph.model.config), [], []
    for inputs in batches:
        found = network(**inputs)
        for name, expected in graph.named_outputs(inputs).items():
            if name.endswith("logits"):
                errors.append((getattr(found, name) - expected).square().mean())
                magnitudes.append(expected.square().mean())
    error = float((sum(errors) / sum(magnitudes)) ** 0.5)
    if not error <= _MAX_ERROR[runtime]:
        raise UserError(
            f"{ONNX_FILES[runtime]} was not written: its logits differ from PyTorch's (relative error {error:.2g}). "
            f"Leave out {'--int8' if runtime == 'onnx-int8' else '--onnx'}."
        )
    return error


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's and quantiser's warnings do not apply to an encoder, and the outputs are checked anyway."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
