"""How far a fine-tuned model's score drops when questions and sentences are reworded, or mistyped."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Any

from chinese_electra.bench.cells import Cell, Trial
from chinese_electra.common.digests import short_digest
from chinese_electra.studies.probes.base import Probe, Subject
from chinese_electra.text.synonyms import Swaps, with_synonyms
from chinese_electra.text.typos import with_typos

_TYPO_RATE = 0.1


def reworded(text: str, swaps: Swaps) -> str:
    import rjieba

    return with_synonyms(rjieba.cut(text), swaps)


def rewritten_field(example: Any) -> str:
    """The question, a pair's second sentence, or the one text. A passage stays, and with it the answer."""
    return next(name for name in ("question", "pair", "text") if getattr(example, name, None) is not None)


@dataclass(frozen=True)
class Robustness(Probe):
    """A drop is measured on the examples that the rewriting changed, against the same examples as they were."""

    swaps: Swaps

    @property
    def identity(self) -> Any:
        return short_digest(self.swaps)

    def trials(self, trials: Sequence[Trial]) -> list[Trial]:
        return [trial for trial in trials if trial.task.kind.predicts != "token"]

    def measure(self, subject: Subject, trials: Sequence[Trial]) -> dict[str, float]:
        rewrites: dict[str, Callable[[str], str]] = {
            "synonym": lambda text: reworded(text, self.swaps),
            "typo": lambda text: with_typos(text, "homophone", _TYPO_RATE, Random(text)),
        }
        figures, drops = {}, defaultdict(list)
        for trial in trials:
            task, runner = trial.task, Cell(subject.entrant, trial, subject.seed).fine_tuned()
            for name, rewrite in rewrites.items():
                examples = task.splits[trial.split]
                pairs = [(each, _rewritten(each, rewrite)) for each in examples]
                if changed := [(before, after) for before, after in pairs if before != after]:
                    before, after = (
                        task.kind.score(side, runner.predict(side))[task.spec.headline]
                        for side in zip(*changed, strict=True)
                    )
                    drops[f"{name} drop" + " on questions" * (task.kind.predicts == "span")].append(before - after)
                    figures[f"{task.name}: examples with a {name}"] = float(len(changed))
                    figures |= {f"{task.name}: before {name}s": before, f"{task.name}: after {name}s": after}
        return {name: fmean(values) for name, values in drops.items()} | figures


def _rewritten(example: Any, rewrite: Callable[[str], str]) -> Any:
    name = rewritten_field(example)
    return replace(example, **{name: rewrite(getattr(example, name))})
