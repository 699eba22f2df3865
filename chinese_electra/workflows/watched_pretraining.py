"""The public `pretrain`: pretraining joined to `bench`, which `--score-every` needs and which lies above it."""

import tempfile
from functools import partial, update_wrapper
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.pretraining import pretrain as pretraining
from chinese_electra.pretraining.scoring import Scorer

# Held out of each task's training set. Checkpoints get chosen by these scores, so they must not be the reported ones.
_SPLIT = "tune"


def check_suite(suite: str) -> None:
    """This also downloads what is missing."""
    from chinese_electra.bench.eval_jobs import load_suite, load_task_configs

    path, loaded = load_suite(suite)
    load_task_configs(path, loaded.tasks, _SPLIT, {})


def score_checkpoint(run: Path, step: int, suite: str) -> dict[str, float]:
    """Each task's headline score, from one fine-tuning seed."""
    from chinese_electra.bench.bench import bench
    from chinese_electra.bench.store import headline_score, read_results
    from chinese_electra.release.export import export

    with tempfile.TemporaryDirectory() as scratch:
        model, out = Path(scratch, "model"), Path(scratch, "bench")
        export(run, out=model, step=step)
        if failures := bench(suite, [model], out=out, seeds=1, workers=1, split=_SPLIT, costs=False).failures:
            raise UserError(failures[0])
        return {result["task"]: headline_score(result) for result in read_results(out)}


SCORER = Scorer(check_suite, score_checkpoint)
pretrain = update_wrapper(partial(pretraining.pretrain, scorer=SCORER), pretraining.pretrain)
