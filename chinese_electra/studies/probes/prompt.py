"""Classify by filling a prompt's gap with a label's word, with no new head: untrained, and after a few examples."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import Any

import torch

from chinese_electra.bench.cells import Trial
from chinese_electra.studies.probes.base import Probe, Subject
from chinese_electra.studies.probes.fillers import Filler, Gap, load_fillers
from chinese_electra.tasks.sources.spec import Prompt

_SHOTS = 16
"""Examples of each label."""
_SCORED = 400
_STEPS, _BATCH = 60, 8
_CHARACTERS = 48
# 2e-5 for a base model. The rule is fixed, since a few-shot setting has no examples to tune on.
_RATE_TIMES_WIDTH = 2e-5 * 768


class Prompting(Probe):
    def trials(self, trials: Sequence[Trial]) -> list[Trial]:
        return [trial for trial in trials if trial.task.spec.prompt]

    def measure(self, subject: Subject, trials: Sequence[Trial]) -> dict[str, float]:
        figures, by_kind = {}, defaultdict(list)
        for filler in load_fillers(subject.entrant.source):
            for trial in trials:
                prompt, splits, random = trial.task.spec.prompt, trial.task.splits, Random(subject.seed)
                assert prompt
                scored = _as_gaps(prompt, random.sample(splits[trial.split], min(_SCORED, len(splits[trial.split]))))
                taught = _taught(filler, *_as_gaps(prompt, _few_of_each(splits["train"], random)), random)
                for shots, each in (("zero-shot", filler), (f"{_SHOTS}-shot", taught)):
                    score = figures[f"{trial.task.name} {shots} ({filler.role})"] = each.accuracy(*scored)
                    by_kind[f"prompt, {shots} ({filler.role})"].append(score)
        return {name: fmean(scores) for name, scores in by_kind.items()} | figures


def _few_of_each(examples: Sequence[Any], random: Random) -> list[Any]:
    by_label = defaultdict(list)
    for example in random.sample(examples, len(examples)):
        by_label[example.label].append(example)
    return [example for found in by_label.values() for example in found[:_SHOTS]]


def _as_gaps(prompt: Prompt, examples: Sequence[Any]) -> tuple[list[Gap], list[int]]:
    before, _, after = prompt.pattern.partition("{word}")
    labels, words = list(prompt.words), list(prompt.words.values())
    texts = [example.text[:_CHARACTERS] for example in examples]
    gaps = [Gap(before.replace("{text}", text), after.replace("{text}", text), words) for text in texts]
    return gaps, [labels.index(example.label) for example in examples]


def _taught(filler: Filler, gaps: Sequence[Gap], answers: Sequence[int], random: Random) -> Filler:
    torch.manual_seed(random.getrandbits(32))
    filler = replace(filler, model=deepcopy(filler.model).train())
    optimizer = torch.optim.AdamW(
        filler.model.parameters(), _RATE_TIMES_WIDTH / filler.model.config.hidden_size, fused=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, _STEPS)
    order: list[int] = []
    for _ in range(_STEPS):
        order += random.sample(range(len(gaps)), len(gaps)) if len(order) < _BATCH else []
        batch, order = order[:_BATCH], order[_BATCH:]
        scores = filler.scores([gaps[index] for index in batch])
        wanted = torch.tensor([answers[index] for index in batch], device=scores.device)
        torch.nn.functional.cross_entropy(scores, wanted).backward()
        torch.nn.utils.clip_grad_norm_(filler.model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return filler
