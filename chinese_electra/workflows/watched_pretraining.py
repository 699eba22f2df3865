"""The public `pretrain`: pretraining joined to `bench`, which `--score-every` needs and which lies above it."""

from functools import partial, update_wrapper
from pathlib import Path

from chinese_electra.pretraining import pretrain as pretraining
from chinese_electra.pretraining.scoring import Scorer

# Held out of each task's training set. Checkpoints get chosen by these scores, so they must not be the reported ones.
_SPLIT = "tune"


def check_suite(suite: str) -> None:
    """This also downloads what is missing."""
    from chinese_electra.bench.eval_jobs import load_suite, load_task_configs

    path, loaded = load_suite(suite)
    load_task_configs(path, loaded.tasks, _SPLIT, {})


def score_step(run: Path, step: int, suite: str) -> dict[str, float]:
    """Each task's headline score, from one fine-tuning seed. The details stay in the run's `bench/SUITE`."""
    from chinese_electra.bench.bench import score_checkpoint

    scores = score_checkpoint(run, step, suite, out=run / "bench" / Path(suite).stem, split=_SPLIT)
    return {task: score for task, score in scores.items() if task != "average"}


SCORER = Scorer(check_suite, score_step)
pretrain = update_wrapper(partial(pretraining.pretrain, scorer=SCORER), pretraining.pretrain)
