"""Carry stored results over from the keys of release 0.1.0, so that none has to be run again.

Those keys hashed every fine-tuning setting that was not None. Today's hash only the settings that differ from their
defaults. An old key can be worked out only from its job, so a result is carried over when its job is next asked for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from chinese_electra.bench.eval_jobs import EvalJob, result_key
from chinese_electra.bench.store import Store
from chinese_electra.common.storage import short_digest
from chinese_electra.tasks.settings import non_default

_ALWAYS_HASHED = (
    *("epochs", "batch_size", "micro_batch_tokens", "learning_rate", "layer_decay", "warmup_share", "weight_decay"),
    *("precision", "max_length", "long_texts", "window_overlap", "constrain_tags"),
    *("max_question_tokens", "max_answer_tokens"),
)
_HASHED_IF_GIVEN = ("fewest_steps_to_group", "cudnn_attention", "bias_correction", "unshare_layers")


def old_config_hash(job: EvalJob) -> str:
    model, config = job.model_ref, job.task_config
    if model.traits is None:
        return job.config_hash
    given: dict[str, Any] = {}
    for table in config.task.settings_tables(config.defaults_for(model)):
        for group in model.traits.groups:
            given |= table.get(group, {})
    given |= config.changes_for(model.traits)
    names = [*_ALWAYS_HASHED, *(name for name in _HASHED_IF_GIVEN if given.get(name) not in (None, "null"))]
    hashed = {name: job.settings[name] for name in names} | non_default(job.settings)
    return short_digest([model.fingerprint, config.basis, hashed])


def old_key(job: EvalJob) -> str:
    return result_key(old_config_hash(job), job.seed)


def carry_over(store: Store, kind: str, old: str, new: str, **changes: Any) -> None:
    """Copy a result to its new key. The original stays, since another study in the folder may list it."""
    if old != new and (record := store.load(kind, old)) and not store.load(kind, new):
        store.save(kind, new, record | changes)


def carry_over_cell(store: Store, job: EvalJob) -> None:
    carry_over(store, "cells", old_key(job), job.key, recipe=job.config_hash)


def migrate_listing(store: Store, entries: Sequence[Mapping[str, Any]], jobs: Sequence[EvalJob]) -> list[Any]:
    """Carry over these jobs' results and their other seeds, and return the entries of `bench.json` with new keys."""
    for job in jobs:
        carry_over_cell(store, job)
    by_old_hash = {old_config_hash(job): job for job in jobs}
    migrated = []
    for entry in entries:
        if entry["recipe"] in by_old_hash:
            job = replace(by_old_hash[entry["recipe"]], seed=entry["seed"])
            carry_over_cell(store, job)
            entry = {**entry, "recipe": job.config_hash, "key": job.key}
        migrated.append(entry)
    return migrated
