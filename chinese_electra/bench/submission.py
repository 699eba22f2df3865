"""`bench --submit`: predictions for test sets whose labels are withheld, in the files that a leaderboard takes.

Each fine-tuning run predicts the test sets as it ends, into `predictions/KEY/` of the results folder. For each task,
the files of the seed with the best score are then copied to the submission's folder.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chinese_electra.bench.eval_jobs import EvalJob, SubmissionFormat, SuiteTask, TaskConfig, task_location
from chinese_electra.bench.store import Store, headline_score
from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.log import Advance, logger
from chinese_electra.common.paths import DATA_VARIABLE
from chinese_electra.common.storage import file_sha256, short_digest, write_text
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.task_data import find_file
from chinese_electra.tasks.task_file import TaskFile

if TYPE_CHECKING:
    from chinese_electra.finetuning.training import ExperimentResult

_PREDICTIONS = "predictions"


@dataclass(frozen=True)
class WithheldSet:
    """An unlabelled test file, and the file in which its predictions are submitted."""

    file_name: str
    format: SubmissionFormat
    checksum: str
    ids: Sequence[Any]
    examples: Sequence[Any]

    def text(self, predictions: Sequence[Prediction]) -> str:
        answers = zip(self.ids, (prediction[self.format.field] for prediction in predictions), strict=True)
        if self.format.form == "mapping":
            return json.dumps(dict(answers), ensure_ascii=False, indent=2) + "\n"
        return "".join(json.dumps({"id": key, "label": answer}, ensure_ascii=False) + "\n" for key, answer in answers)


@dataclass(frozen=True)
class PredictingJob(EvalJob):
    """Also predicts its task's withheld sets. Its result, and so its key, is that of the plain job."""

    withheld: Sequence[WithheldSet]
    results_folder: Path

    def predictions_path(self, withheld: WithheldSet) -> Path:
        key = short_digest([self.key, withheld.checksum, withheld.format.field, withheld.format.form])
        return self.results_folder / _PREDICTIONS / key / withheld.file_name

    @property
    def has_predicted(self) -> bool:
        return all(self.predictions_path(each).is_file() for each in self.withheld)

    def _fine_tune(self, task: Task, advance: Advance) -> "ExperimentResult":
        outcome = super()._fine_tune(task, advance)
        for withheld in self.withheld:
            chunks = task.kind.in_chunks(withheld.examples)
            predictions = [prediction for chunk in chunks for prediction in outcome.runner.predict(chunk)]
            path = self.predictions_path(withheld)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(path, withheld.text(predictions))
        return outcome


class Submission:
    """Making one reads every test file and checks the folder, and writes nothing."""

    def __init__(
        self, folder: Path, store: Store, suite_path: Path, entries: Sequence[SuiteTask], configs: Sequence[TaskConfig]
    ) -> None:
        self.folder, self._store = folder, store
        self._withheld: dict[str, list[WithheldSet]] = {}
        absent = []
        for entry, config in zip(entries, configs, strict=True):
            if entry.submission:
                task_file = TaskFile.open(task_location(suite_path, entry))
                self._withheld[entry.name] = _read_withheld(task_file, config.task, entry.submission)
                if not self._withheld[entry.name]:
                    absent.append(next(iter(entry.submission.files.values())))
        if not self._withheld:
            raise UserError("--submit needs tasks with a `submission` in their suite, as those of --suite clue have.")
        if absent:
            raise UserError(
                f"--submit needs the test files {', '.join(absent)}, which are not downloaded. Put them under "
                f"${DATA_VARIABLE}, or choose the other tasks with --task. CLUE's are at "
                "https://github.com/CLUEbenchmark/CLUE."
            )
        self._check_folder()

    def _check_folder(self) -> None:
        """Only a file of which the results folder has a copy may be replaced."""
        if blocker := next((place for place in (self.folder, *self.folder.parents) if place.is_file()), None):
            raise UserError(f"{blocker} is a file. Give --submit a folder.")
        for name in (each.file_name for sets in self._withheld.values() for each in sets):
            path, copies = self.folder / name, self._store.folder.glob(f"{_PREDICTIONS}/*/{name}")
            if path.exists() and not (path.is_file() and file_sha256(path) in map(file_sha256, copies)):
                raise UserError(
                    f"{path} did not come from the results in {self._store.folder}. Nothing was changed. "
                    "Give --submit another folder."
                )

    def with_predictions(self, jobs: Sequence[EvalJob]) -> list[EvalJob]:
        """The same jobs, of which the model's also predict."""
        if len(names := {job.model_ref.name for job in jobs if not job.model_ref.is_baseline}) != 1:
            raise UserError(f"--submit takes one model, beside any baselines; found {len(names)}.")
        return [
            PredictingJob(job.model_ref, job.task_config, job.seed, withheld, self._store.folder)
            if not job.model_ref.is_baseline and (withheld := self._withheld.get(job.task_config.task.name))
            else job
            for job in jobs
        ]

    def best_jobs(self, jobs: Sequence[EvalJob]) -> list[PredictingJob]:
        """For each task, the finished seed with the best score. The first of several wins."""
        best: dict[str, tuple[float, PredictingJob]] = {}
        for job in jobs:
            if isinstance(job, PredictingJob) and (result := self._store.load("cells", job.key)):
                task, score = job.task_config.task.name, headline_score(result)
                if task not in best or score > best[task][0]:
                    best[task] = score, job
        return [job for _, job in best.values()]

    def write(self, jobs: Sequence[PredictingJob]) -> list[Path]:
        self.folder.mkdir(parents=True, exist_ok=True)
        written = []
        for job in (job for job in jobs if job.has_predicted):
            for withheld in job.withheld:
                written.append(path := self.folder / withheld.file_name)
                write_text(path, job.predictions_path(withheld).read_text(encoding="utf-8"))
                logger.info(f"Wrote {path}: {len(withheld.ids):,} predictions of {job}.")
        return written


def _read_withheld(task_file: TaskFile, task: Task, submission: SubmissionFormat) -> list[WithheldSet]:
    """Those of the task's test files that are on disk."""
    require_choice(f"submission.field of {task.name}", submission.field, task.kind.no_prediction)
    sets = []
    for file_name, relative in submission.files.items():
        if path := find_file(task_file, relative):
            if not (found := task.read_unlabelled(path)):
                raise UserError(f"{path} holds no examples. Download it again.")
            ids, examples = zip(*found, strict=True)
            if submission.form == "mapping" and len(set(map(str, ids))) < len(ids):
                raise UserError(f"{path} gives two examples the same id, so {file_name} would lose one. Correct it.")
            sets.append(WithheldSet(file_name, submission, file_sha256(path), ids, examples))
    return sets
