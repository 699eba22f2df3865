"""What the pipeline will cost, and whether this machine can finish it."""

import multiprocessing
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chinese_electra.common.devices import default_device
from chinese_electra.common.progress import format_bytes, format_duration, say
from chinese_electra.corpus.prepare import prepare
from chinese_electra.corpus.recipes import BUILD_VOCABULARY, resolve_recipe
from chinese_electra.corpus.store import CORPUS_RECORD, Corpus
from chinese_electra.pretraining.fitting import DoesNotFit
from chinese_electra.pretraining.plan import Plan, format_plan, make_plan
from chinese_electra.pretraining.request import Request
from chinese_electra.pretraining.run_folder import RUN_RECORD
from chinese_electra.pretraining.settings import Settings
from chinese_electra.tasks.clearance import Origins, is_cleared
from chinese_electra.text.vocabulary_sources import DEFAULT_VOCABULARY, load_vocabulary

STAGES = ("prepare", "pretrain", "export", "bench")
# So that a plan needs no network. A vocabulary that is still to be built can only be guessed.
_VOCABULARY_SIZES = {DEFAULT_VOCABULARY: 21128, BUILD_VOCABULARY: 8000}


@dataclass(frozen=True)
class Job:
    folder: Path
    corpus: Path
    inputs: Sequence[str | Path]
    """Empty if `corpus` was given ready-made."""
    vocab: str | Path | None
    workers: int | None
    corpus_settings: Mapping[str, Any]
    request: Request
    processes: int
    suite: str
    evaluation: Mapping[str, Origins]
    """For each task of the suite."""
    stages: Sequence[str]

    @property
    def run(self) -> Path:
        return self.folder / "run"


def plan_job(job: Job, max_days: float) -> tuple[dict[str, str], list[str]]:
    """Print the plan. Return its lines, and the reasons why the job cannot finish here."""
    corpus = Corpus(job.corpus) if CORPUS_RECORD.exists(job.corpus) else None
    settings = _settings(job, corpus)
    lines, obstacles = {}, []
    if corpus:
        tokens = sum(shard.length for source in corpus.sources for shard in source.train)
        lines["Corpus"], seconds, disk = f"{job.corpus}: prepared, {tokens:,} tokens", 0.0, 0
    else:
        estimate = prepare(job.inputs, workers=job.workers, overrides=job.corpus_settings, dry_run=True)
        tokens, seconds, disk = estimate["tokens"], estimate["seconds"], estimate["disk_bytes"]
        download = f", plus a download of {format_bytes(estimate['download_bytes'])}" * bool(estimate["download_bytes"])
        lines["Corpus"] = (
            f"{', '.join(source['name'] for source in estimate['sources'][:8])}: about "
            f"{format_bytes(estimate['text_bytes'])} of text, up to {tokens:,} tokens; "
            f"{format_duration(seconds)} to prepare{download}"
        )
        disk = max(0, disk - _bytes_in(job.corpus))

    if "pretrain" in job.stages:
        say("Timing a few steps.")
        try:
            plan = _plan_run(settings, job)
        except DoesNotFit as error:
            obstacles.append(str(error).rstrip("."))
        else:
            lines |= plan.lines(tokens)
            seconds += plan.seconds_left
            disk += max(0, plan.disk_bytes - _bytes_in(job.run)) if plan.steps_left else 0
    free = shutil.disk_usage(next(path for path in (job.folder, *job.folder.absolute().parents) if path.exists())).free
    lines["Disk"] = f"{format_bytes(disk)} more for the corpus and checkpoints, of {format_bytes(free)} free"
    if "bench" in job.stages:
        lines["Bench"] = f"the {job.suite} suite, whose time is not included"
        if corpus and (seen := [task for task, at in job.evaluation.items() if not is_cleared(at, corpus.cleared_of)]):
            lines["Bench"] += f"; the corpus is not known to be cleared of {', '.join(seen)}, so scores will be marked"
    say(format_plan(lines))

    if disk > free:
        obstacles.append(f"it needs {format_bytes(disk)} of disk and {format_bytes(free)} is free (see --out)")
    if seconds > max_days * 86400:
        obstacles.append(f"it would take {format_duration(seconds)} (see --steps, --preset and --max-days)")
    return lines, obstacles


def _plan_run(settings: Settings, job: Job) -> Plan:
    if job.processes == 1:
        return make_plan(settings, job.run, default_device(), 1)
    # In a process of its own, so that this one holds nothing on a GPU while others train.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(make_plan, settings, job.run, default_device(), job.processes).result()


def _settings(job: Job, corpus: Corpus | None) -> Settings:
    request = job.request
    if corpus:
        record = RUN_RECORD.read(job.run) if RUN_RECORD.exists(job.run) else None
        return request.settle(corpus, job.run, record).settings
    name = job.vocab or resolve_recipe(job.inputs, job.corpus_settings).vocab
    if request.init_from is None and name in _VOCABULARY_SIZES:
        return request.resolve(_VOCABULARY_SIZES[str(name)], None, {})
    vocabulary = load_vocabulary(name)
    start = request.open_warm_start(vocabulary)
    return request.resolve(len(vocabulary), None, start.settings(request.objective) if start else {})


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
