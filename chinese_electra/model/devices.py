"""Choose the device and the precision, and set up Accelerate."""

import gc
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module

import torch
from accelerate import Accelerator
from torch.nn.attention import sdpa_kernel

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.machine import cpu_name
from chinese_electra.model.kernels import ATTENTION_WITHOUT_CUDNN

PRECISIONS = ("auto", "fp32", "bf16", "fp16")
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_native_bf16(device: torch.device) -> bool:
    """Elsewhere bf16 still runs, emulated, and far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    instruction_cap = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    if instruction_cap.startswith(("SSE", "AVX2")) or instruction_cap in ("AVX", "AVX512_CORE", "AVX512_CORE_VNNI"):
        return False
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def resolve_precision(precision: str, device: torch.device, emulate_fp16: bool = False) -> str:
    """Turn `auto` into `fp32`, `bf16` or `fp16`. On a CPU fp16 is slow, and good only for checking the code."""
    require_choice("precision", precision, PRECISIONS)
    if precision == "fp16" and device.type != "cuda" and not emulate_fp16:
        raise UserError("--precision fp16 needs a CUDA GPU, and none was found. Use auto, fp32 or bf16.")
    if precision != "auto":
        return precision
    if has_native_bf16(device):
        return "bf16"
    return "fp16" if device.type == "cuda" else "fp32"


def without_cudnn_attention(device: torch.device) -> AbstractContextManager[object]:
    """For batches of many shapes. On Hopper, torch prefers cuDNN's attention, which builds a plan for each shape."""
    return sdpa_kernel(ATTENTION_WITHOUT_CUDNN) if device.type == "cuda" else nullcontext()


@contextmanager
def one_thread() -> Iterator[None]:
    """For timings. Several threads wait for each other at every operator, so one busy core stalls them all."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    instructions = torch.backends.cpu.get_cpu_capability() + (" with bf16" if has_native_bf16(device) else "")
    threads = torch.get_num_threads()
    return f"{cpu_name()}, {instructions}, {threads} {'thread' if threads == 1 else 'threads'}"


def start_accelerator() -> Accelerator:
    """Accelerate joins the processes and places the model. Precision is left to autocast.

    Accelerate's state is global to a process, and it would refuse a second job in another precision.
    """
    if torch.distributed.is_available():
        # Imported later, this module would keep the process group alive for good, in its default arguments.
        import_module("torch.distributed.nn")
    return Accelerator(cpu=not torch.cuda.is_available(), mixed_precision="no", gradient_accumulation_steps=1)


def leave_process_group() -> None:
    """Without this, NCCL warns of a leak, and Gloo's threads can abort the process while Python shuts down."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        gc.collect()  # the threads stop only when no model refers to the group
        torch.distributed.destroy_process_group()
