"""`--score-every`: fine-tune kept checkpoints beside the training, and log their scores against tokens."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from chinese_electra.common.log import NOTICE, logger
from chinese_electra.common.machine import usable_cores
from chinese_electra.pretraining.background import Background, describe_failure
from chinese_electra.pretraining.checkpoints import checkpoint_folders
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.pretraining.monitoring import EventFile
from chinese_electra.pretraining.run_folder import METRICS_FILE, SCORES_FILE, read_metrics, read_scores, write_lines
from chinese_electra.pretraining.settings import Settings

_SHARE_OF_THE_CORES = 0.25
_NICENESS = 10


class Scorer(NamedTuple):
    """Fine-tuning lies above this package, so the caller supplies it."""

    check_suite: Callable[[str], object]
    score: Callable[[Path, int, str], dict[str, float]]
    """From a run, a step and a suite to each task's score."""


class CheckpointScores:
    """What is left to score is read from the folder, so a kill or a failure only puts it off to the next start."""

    def __init__(self, run: Path, settings: Settings, scorer: Scorer) -> None:
        self._run, self._settings, self._scorer, self._cost = run, settings, scorer, RunCost(settings)
        self._lines = read_scores(run)
        self._attempted = {line["step"] for line in self._lines}
        self._step, self._has_warned = 0, False
        # On a GPU that trains, it would take time and memory from the training.
        devices = {"CUDA_VISIBLE_DEVICES": settings.score_gpu or ""}
        self._background = Background(max(1, int(_SHARE_OF_THE_CORES * usable_cores())), devices)

    def poll(self, timeout: float | None = 0) -> None:
        if job := self._background.collect(timeout):
            if job.exception():
                logger.warning(
                    f"step {self._step:,} could not be scored ({describe_failure(job)}). "
                    "Its weights are kept, and the same command tries again."
                )
            else:
                try:
                    self._add(job.result())
                except OSError as error:
                    logger.warning(f"the scores of step {self._step:,} could not all be written ({error}).")
        if self._background.is_idle and (waiting := self._waiting()):
            self._step = min(waiting)
            self._attempted.add(self._step)
            self._background.start(_score_quietly, self._scorer, self._run, self._step, self._settings.score_suite)

    def finish(self) -> None:
        self.poll()
        if not self._background.is_idle:
            left = len(self._waiting()) + 1
            logger.log(NOTICE, f"Checkpoints left to score: {left}. The run is saved, and Ctrl-C loses nothing.")
        while not self._background.is_idle:
            self.poll(timeout=None)

    def close(self) -> None:
        self._background.close()

    def _waiting(self) -> set[int]:
        settings = self._settings
        saved = checkpoint_folders(self._run).keys() - self._attempted
        return {step for step in saved if step > settings.first_step and settings.is_scored(step)}

    def _add(self, by_task: dict[str, float]) -> None:
        tokens = self._cost.between(0, self._step).tokens
        scores = {"score": fmean(by_task.values())} | {f"score_{task}": score for task, score in by_task.items()}
        if self._lines and not self._has_warned and self._lines[0].keys() - {"step", "tokens"} != scores.keys():
            self._has_warned = True
            logger.warning(
                "earlier steps were scored on other tasks, so their averages do not compare. See score_suite."
            )
        self._lines.append({"step": self._step, "tokens": tokens, **scores})
        self._lines.sort(key=lambda line: line["step"])
        write_lines(self._run / SCORES_FILE, self._lines)
        # A TensorBoard run of their own, whose steps are tokens. Each file replaces the points of those before it.
        with ExitStack() as files:
            events = EventFile(self._run / "tensorboard" / "scores", 0, files)
            for line in self._lines:
                events.add(line["tokens"], {name: value for name, value in line.items() if name.startswith("score")})
        tasks = ", ".join(f"{task} {score:.1f}" for task, score in by_task.items())
        logger.info(f"Step {self._step:,} ({tokens:,} tokens) scores {scores['score']:.1f}: {tasks}.")


def discard_scores_after(run: Path, step: int) -> None:
    lines = read_scores(run)
    if any(line["step"] > step for line in lines):
        write_lines(run / SCORES_FILE, [line for line in lines if line["step"] <= step])


def add_scores_to_metrics(run: Path) -> bool:
    """Scores arrive after later lines have been logged, so they join their steps' lines once the run has ended.

    Return whether any was new.
    """
    scores = {line["step"]: line for line in read_scores(run)}
    lines = read_metrics(run) if scores else []
    merged = [line | scores.get(line["step"], {}) for line in lines]
    if merged != lines:
        write_lines(run / METRICS_FILE, merged)
    return merged != lines


def _score_quietly(scorer: Scorer, run: Path, step: int, suite: str) -> dict[str, float]:
    logger.setLevel(logging.ERROR)  # its progress bars would fight the training's
    if os.name == "posix":
        os.setpriority(os.PRIO_PROCESS, 0, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    return scorer.score(run, step, suite)
