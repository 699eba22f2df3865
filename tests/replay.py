"""A CPU's stand-in for CUDA graphs, as unforgiving: a replay repeats the recorded operations on the recorded tensors,
and runs no Python."""

from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from chinese_electra.pretraining import cuda_graphs, step
from chinese_electra.pretraining.cuda_graphs import can_capture


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if not operation.is_view:
            self.calls.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class TapeRecorder:
    forbid_synchronisation = nullcontext

    def __init__(self, device):
        self.recordings = 0

    def on_capture_stream(self):
        return torch.random.fork_rng([])

    def record(self, run):
        self.recordings += 1
        with Tape() as tape:
            metrics = run()
        return tape.replay, metrics


def replay_on_the_cpu(monkeypatch, recorder=TapeRecorder):
    gpu = torch.device("cuda")
    monkeypatch.setattr(cuda_graphs, "Recorder", recorder)
    monkeypatch.setattr(step, "can_capture", lambda *given: can_capture(*given[:-1], gpu))
