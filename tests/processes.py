"""Child processes that skip the import of torch and Transformers, which takes longer than most tests.

They are forked from multiprocessing's fork server, which imports those libraries once and none of this project. Each
still has its own process, working directory, environment, output and exit status. It does not run `atexit` handlers.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from multiprocessing import forkserver, reduction
from multiprocessing.context import ForkServerProcess, SpawnProcess
from pathlib import Path
from unittest.mock import patch

PRELOADED = [
    "accelerate",
    "matplotlib.figure",
    "pandas",
    "sklearn.metrics",
    "torch._dynamo",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.bert.modeling_bert",
    "transformers.models.electra.modeling_electra",
]
READ_AT_IMPORT = ("HF_", "TRANSFORMERS_", "TORCH_", "OMP_", "ONEDNN_", "XDG_", "HOME", "PYTHON", "LC_", "LANG")
"""Prefixes of the environment variables that a forked process would be too late to read."""
SET_BY_THE_PROGRAM = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
"""The program sets these before it imports the libraries, so the fork server must too."""


def _read_at_import(environment):
    names = environment.keys() - SET_BY_THE_PROGRAM.keys()
    return {name: environment[name] for name in names if name.startswith(READ_AT_IMPORT)}


_SERVER_ENVIRONMENT = _read_at_import(os.environ)


def can_fork(environment):
    return _read_at_import(environment) == _SERVER_ENVIRONMENT


class _Inheritance:
    """Unpickling this gives a forked process its parent's environment and output, in place of the server's."""

    def __init__(self, environment, descriptors):
        self.environment, self.descriptors = environment, descriptors

    def __reduce__(self):
        return _inherit, (dict(self.environment), *map(reduction.DupFd, self.descriptors))


def _inherit(environment, stdout, stderr):
    os.environ.clear()
    os.environ.update(environment)
    for number, name, duplicate in ((1, "stdout", stdout), (2, "stderr", stderr)):
        os.dup2(descriptor := duplicate.detach(), number)
        os.close(descriptor)
        setattr(sys, name, os.fdopen(number, "w", buffering=1, encoding="utf-8", closefd=False))


class ForkedProcess(ForkServerProcess):
    def __init__(self, *arguments, environment=os.environ, output=(1, 2), **options):
        # First, so that it is unpickled before the target's module is imported.
        self._inheritance = _Inheritance(environment, output)
        super().__init__(*arguments, **options)

    def start(self):
        multiprocessing.set_forkserver_preload(PRELOADED)
        with patch.dict(os.environ, SET_BY_THE_PROGRAM):
            forkserver.ensure_running()
        super().start()


def forked_or_spawned_process(**options):
    """Stands in for the `Process` of multiprocessing's spawn context.

    Only the project's own workers are forked, known by their target or their pool's initializer. A test that spawns a
    process itself wants a new interpreter, to point the hub's client at a stand-in before it is imported.
    """
    parts = options.get("target"), *options.get("args", ())
    is_ours = any(callable(part) and getattr(part, "__module__", "").startswith("chinese_electra") for part in parts)
    return (ForkedProcess if is_ours and can_fork(os.environ) else SpawnProcess)(**options)


def _run_like_python(option, target, *arguments):
    sys.argv = [option, *arguments]
    if option == "-m":
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        exec(compile(target, "<string>", "exec"), {"__name__": "__main__"})


def run_python(*arguments, env=None, cold=False):
    """`python -m MODULE ...` or `python -c CODE ...`, with its output captured and `env` added to the environment.

    A new interpreter is started if `cold` is set, or if `env` changes a variable that is read at import.
    """
    command, environment = [sys.executable, *map(str, arguments)], os.environ | (env or {})
    if cold or not can_fork(environment):
        return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)
    assert command[1] in ("-m", "-c")
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "stdout"), Path(folder, "stderr")
        with paths[0].open("wb") as stdout, paths[1].open("wb") as stderr:
            output = stdout.fileno(), stderr.fileno()
            process = ForkedProcess(target=_run_like_python, args=command[1:], environment=environment, output=output)
            process.start()
        try:
            process.join()
        finally:
            process.kill()  # it is still running only if the test was interrupted
        return subprocess.CompletedProcess(command, process.exitcode, *(path.read_text("utf-8") for path in paths))


def run_in_two_processes(module, *arguments, environment=os.environ):
    """`torchrun -m MODULE ...` on the CPU and the loopback interface. It must succeed; returns what it printed."""
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", module, *map(str, arguments)]
    local = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", "CUDA_VISIBLE_DEVICES": ""}
    checkout = Path(__file__).parents[1]
    done = subprocess.run(command, capture_output=True, text=True, env=environment | local, cwd=checkout, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout
