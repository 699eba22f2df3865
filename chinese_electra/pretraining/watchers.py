"""What the main process runs beside the training: the scoring of checkpoints, and a tracker."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.common.machine import require_extra
from chinese_electra.pretraining.background import Watcher
from chinese_electra.pretraining.scoring import CheckpointScores, Scorer
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.trackers import Tracking


def check_watchers(settings: Settings, scorer: Scorer | None) -> None:
    """A mistake is refused now. What fails later only draws a warning."""
    if settings.tracker:
        require_extra(settings.tracker, f"--tracker {settings.tracker}")
    if settings.score_every:
        if scorer is None:
            raise UserError("score_every needs `chinese_electra.pretrain` or the `pretrain` command. Leave it out.")
        scorer.check_suite(settings.score_suite)


@contextmanager
def watching(run: Path, settings: Settings, scorer: Scorer | None) -> Iterator[list[Watcher]]:
    """The tracker comes last, so that it is given the last scores too."""
    watchers: list[Watcher] = []
    if settings.score_every and scorer:
        watchers.append(CheckpointScores(run, settings, scorer))
    if settings.tracker:
        watchers.append(Tracking(run, settings.tracker))
    with ExitStack() as stack:
        yield [stack.enter_context(closing(watcher)) for watcher in watchers]
