"""Pretrain Chinese ELECTRA encoders, and measure them fairly.

The public API is the names in `__all__`, imported from this package itself. Every subpackage and module is private and
may change in any release.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `--help` does not wait for torch.
_HOMES = {
    "UserError": "common.errors:UserError",
    "quickstart": "workflows.quickstart:quickstart",
    "prepare": "corpus.prepare:prepare",
    "inspect": "corpus.inspect:inspect",
    "pretrain": "pretraining.pretrain:pretrain",
    "export": "release.export:export",
    "list_tasks": "tasks.listing:list_tasks",
    "check_data": "tasks.check_data.check:check_data",
    "finetune": "tasks.finetune:finetune",
    "predict": "tasks.predict:predict",
    "score": "tasks.score:score",
    "run_bench": "bench.bench:bench",  # `bench` itself is the subpackage's name
    "leaderboard": "bench.leaderboard:leaderboard",
    "study": "studies.study:study",
    "pipeline": "workflows.pipeline:pipeline",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _HOMES[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
