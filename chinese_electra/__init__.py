"""Pretrain Chinese ELECTRA encoders, and measure them fairly.

The public API is the names in `__all__`, imported from this package itself. Every subpackage and module is private and
may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chinese_electra.bench.bench import bench as run_bench
    from chinese_electra.bench.leaderboard import leaderboard
    from chinese_electra.common.errors import UserError
    from chinese_electra.corpus.inspect import inspect
    from chinese_electra.corpus.prepare import prepare
    from chinese_electra.finetuning.check_data import check_data
    from chinese_electra.finetuning.detect import detect
    from chinese_electra.finetuning.finetune import finetune
    from chinese_electra.finetuning.predict import predict
    from chinese_electra.finetuning.predictor import Predictor
    from chinese_electra.release.export import export
    from chinese_electra.studies.study import study
    from chinese_electra.tasks.catalog import list_tasks
    from chinese_electra.tasks.evaluation import score
    from chinese_electra.workflows.doctor import doctor
    from chinese_electra.workflows.pipeline import pipeline
    from chinese_electra.workflows.quickstart import quickstart
    from chinese_electra.workflows.watched_pretraining import pretrain

__version__ = "0.1.0"

# Loaded on first use, so that `--help` does not wait for torch.
_LOCATIONS = {
    "UserError": "common.errors:UserError",
    "quickstart": "workflows.quickstart:quickstart",
    "prepare": "corpus.prepare:prepare",
    "inspect": "corpus.inspect:inspect",
    "pretrain": "workflows.watched_pretraining:pretrain",
    "export": "release.export:export",
    "list_tasks": "tasks.catalog:list_tasks",
    "check_data": "finetuning.check_data:check_data",
    "finetune": "finetuning.finetune:finetune",
    "predict": "finetuning.predict:predict",
    "Predictor": "finetuning.predictor:Predictor",
    "score": "tasks.evaluation:score",
    "run_bench": "bench.bench:bench",  # `bench` itself is the subpackage's name
    "leaderboard": "bench.leaderboard:leaderboard",
    "study": "studies.study:study",
    "pipeline": "workflows.pipeline:pipeline",
    "detect": "finetuning.detect:detect",
    "doctor": "workflows.doctor:doctor",
}
# Spelt out, because type checkers read it.
__all__ = [
    "Predictor",
    "UserError",
    "check_data",
    "detect",
    "doctor",
    "export",
    "finetune",
    "inspect",
    "leaderboard",
    "list_tasks",
    "pipeline",
    "predict",
    "prepare",
    "pretrain",
    "quickstart",
    "run_bench",
    "score",
    "study",
]


def __getattr__(name: str) -> Any:
    if name not in _LOCATIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _LOCATIONS[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
