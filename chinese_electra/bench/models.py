"""What `--model` may name: a folder, a hub name, a baseline, or a pretraining run's checkpoint."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from chinese_electra.bench.eval_jobs import ModelRef, resolve_model_ref
from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.paths import one_or_many, user_path
from chinese_electra.pretraining.run_folder import RUN_RECORD, split_step
from chinese_electra.tasks.baselines import BASELINES

Models = Sequence[str | Path] | Mapping[str, str | Path]


@contextmanager
def resolved_models(models: Models) -> Iterator[list[ModelRef]]:
    """A run's checkpoint is copied to a temporary folder for the whole block, so the run is free to prune it."""
    named = models if isinstance(models, Mapping) else {str(model): model for model in one_or_many(models)}
    if not named:
        raise UserError("Give at least one --model.")
    model_refs: dict[str, ModelRef] = {}
    with TemporaryDirectory(prefix="chinese-electra-") as scratch:
        for index, (name, model) in enumerate(named.items()):
            if model == "baselines":
                model_refs |= {each: ModelRef(each, each, each) for each in BASELINES}
            elif model in BASELINES:
                model_refs[name] = ModelRef(name, str(model), str(model))
            elif found := _run_and_step(model):
                model_refs[name] = resolve_model_ref(name, _save_checkpoint(*found, Path(scratch, str(index))))
            else:
                model_refs[name] = resolve_model_ref(name, model)
        yield list(model_refs.values())


def _run_and_step(model: str | Path) -> tuple[Path, int | None] | None:
    run, step = split_step(model)
    if RUN_RECORD.exists(run):
        return run, step
    name, at, _ = str(model).rpartition("@")
    if at and not run.exists() and RUN_RECORD.exists(user_path(name)):
        raise UserError(f"{model}: what follows the @ should be the number of a saved step, as in {name}@1000.")
    return None


def _save_checkpoint(run: Path, step: int | None, folder: Path) -> Path:
    from chinese_electra.bench.run_checkpoint import RunCheckpoint  # which imports torch

    loaded = RunCheckpoint(run, step)
    logger.info(f"{run}: scoring step {loaded.checkpoint.step:,} of {loaded.settings.steps:,}.")
    folder.mkdir()
    loaded.save(next(iter(loaded.networks)), folder)
    return folder
