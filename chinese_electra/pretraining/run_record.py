"""What `run.json` holds. It is written anew at every start, and keeps the run's history from the one before."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import torch

from chinese_electra.common.machine import code_version
from chinese_electra.common.resolver import is_on_hub
from chinese_electra.corpus.shards import Corpus
from chinese_electra.pretraining.batches import Skip
from chinese_electra.pretraining.request import Settled, describe_corpus
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.teacher import Teacher

# Exports publish the record, and these may be paths.
_UNRECORDED = {"teacher_cache": None, "score_suite": Settings.score_suite}


def describe_run(
    settled: Settled, corpus: Corpus, teacher: Teacher | None, earlier: Mapping[str, Any], skips: Sequence[Skip]
) -> dict[str, Any]:
    """`earlier` is the record of the last start, or of the run that this one extends. It is empty for a new run."""
    warm_start = settled.warm_start
    return {
        "settings": asdict(replace(settled.settings, **_UNRECORDED)),  # type: ignore[arg-type]
        "given": settled.given,
        "corpus": describe_corpus(corpus),
        "licences": {source.name: source.licence for source in corpus.sources},
        "cleared_of": earlier.get("cleared_of") if earlier else _cleared_of(settled, corpus),
        "inherited": settled.inherited,
        "parent": warm_start.parent_record() if warm_start else earlier.get("parent"),
        "extends": earlier.get("extends", []),
        "skipped_batches": list(map(asdict, skips)),
        "hub_models": earlier.get("hub_models", []) if earlier else _hub_models(settled.settings),
        "teacher_fingerprint": teacher.fingerprint if teacher else None,
        "notes": earlier.get("notes", []),
        "start": earlier.get("start"),
        "code": code_version(),
        "torch": torch.__version__,
    }


def describe_hardware(device: str, processes: int, earlier: Mapping[str, Any], resumed_step: int) -> dict[str, Any]:
    """The devices of the steps before a move are listed too, so that their time is not attributed to these."""
    current = {"device": device, "processes": processes}
    stretches = list(earlier.get("earlier_hardware", []))
    last = {name: earlier.get(name, value) for name, value in current.items()}
    if last != current and resumed_step > (stretches[-1]["until_step"] if stretches else 0):
        stretches.append(last | {"until_step": resumed_step})
    return current | {"earlier_hardware": stretches}


def _cleared_of(settled: Settled, corpus: Corpus) -> dict[str, str] | None:
    """The evaluation text that the weights have not seen: a continued model has also seen its parent's corpus."""
    if corpus.cleared_of is None or settled.warm_start is None:
        return corpus.cleared_of
    return {key: name for key, name in corpus.cleared_of.items() if key in settled.warm_start.main.cleared_of}


def _hub_models(settings: Settings) -> list[str]:
    """The hub models that the run learns from, which a model card may name. The others are local paths."""
    teacher = settings.distillation.teacher if settings.objective_class.needs_teacher else None
    return [model for model in (settings.init_from, teacher) if model and is_on_hub(model)]
