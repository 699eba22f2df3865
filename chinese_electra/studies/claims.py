"""Judge each claim of `benchmarks/claims/claims.yaml` from stored studies, by a rule that was fixed beforehand.

A claim is one or more contrasts, each of which it says is above a threshold. It holds if every 95% interval lies
above, and is reversed if any lies below. Anything else is not resolved, as is a contrast with fewer than three seeds or
with an arm that did not learn. A claim that a tiny model cannot test needs GPU scale, until a larger study is stored.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import pandas as pd

from chinese_electra.bench.comparison import Difference
from chinese_electra.bench.published import published_scores
from chinese_electra.common.paths import shipped_files
from chinese_electra.common.schema import build, read_yaml
from chinese_electra.studies.estimates import ArmEstimate, arm_estimates, failed_to_learn, sample_estimate, weighted_sum
from chinese_electra.studies.folder import Findings, Replicate, StudyStore, study_label
from chinese_electra.studies.runs import describe_cost, forecast
from chinese_electra.studies.spec import SCALES, load_study

MIN_SEEDS = 3
HOLDS, REVERSED, NOT_RESOLVED, NEEDS_GPU = "holds", "reversed", "not resolved", "needs GPU scale"
_COLUMNS = [
    *("claim", "published", "measured", "interval", "seeds", "scale", "verdict", "study", "rule", "note"),
    *("statement", "statement_zh"),
]

_Resample = Callable[[tuple[str, ...]], dict[str, ArmEstimate]]
"""Every arm's estimate on the tasks given."""


@dataclass(frozen=True, kw_only=True)
class Term:
    arm: str
    weight: float = 1.0
    figure: str | None = None
    """A probe's metric, or `heldout_` and a held-out metric. By default, the mean fine-tuned score."""
    kinds: list[str] = field(default_factory=list)
    """Only tasks of these kinds."""
    without: list[str] = field(default_factory=list)
    """Tasks to leave out."""


@dataclass(frozen=True, kw_only=True)
class Contrast:
    name: str
    terms: list[Term]
    above: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Claim:
    statement: str
    statement_zh: str
    published: str
    study: str
    contrasts: list[Contrast]
    tiny_can_tell: bool = True
    caveat: str = ""
    """Added to the note, once something is measured."""
    from_tables: list[Contrast] = field(default_factory=list)
    """Contrasts between published scores, which stand in until the study is run."""


@dataclass(frozen=True)
class Measured:
    contrast: Contrast
    difference: Difference
    seeds: int
    learnt: bool = True


def load_claims() -> dict[str, Claim]:
    path = shipped_files("benchmarks/claims")["claims"]
    return {key: build(Claim, values, f"{path}, {key}") for key, values in read_yaml(path).items()}


def judge_claims(store: StudyStore, *, every: bool = False) -> pd.DataFrame:
    """A row for each claim that the studies in `store` have measured, or for `every` claim."""
    rows = []
    for key, claim in load_claims().items():
        measured, scale = _largest_scale_measured(claim, store)
        if measured or every:
            rows.append({"claim": key, **_judge(claim, measured, scale)})
    return pd.DataFrame(rows, columns=_COLUMNS)


def verdict(measured: Sequence[Measured]) -> str:
    sound = [each for each in measured if each.seeds >= MIN_SEEDS and each.learnt]
    if any(each.difference.high < each.contrast.above for each in sound):
        return REVERSED
    above = [each for each in sound if each.difference.low > each.contrast.above]
    return HOLDS if measured and len(above) == len(measured) else NOT_RESOLVED


def _judge(claim: Claim, measured: Sequence[Measured], scale: str) -> dict[str, Any]:
    seeds = min((each.seeds for each in measured), default=0)
    if not measured and claim.from_tables:
        measured, scale = list(map(_from_tables, claim.from_tables)), "published tables"
    found, note = verdict(measured), ""
    if found == NOT_RESOLVED:
        reasons = {
            "not all of its arms have been run": not measured,
            "an arm did not learn": not all(each.learnt for each in measured),
            f"fewer than {MIN_SEEDS} seeds": any(each.seeds < MIN_SEEDS for each in measured),
        }
        note = next((reason for reason, applies in reasons.items() if applies), "an interval holds the threshold")
    if scale in ("cpu", "") and not claim.tiny_can_tell:
        spec = load_study(claim.study)[1]
        cost = describe_cost(forecast(spec, spec.scale("base"), None)[0]["total_flops"].sum())
        found, note = NEEDS_GPU, f"chinese-electra study {claim.study} --scale base --out DIR: {cost}"
        if not all(each.learnt for each in measured):
            note += "; the tiny figure is no result, since an arm did not learn"
    intervals = (
        f"[{each.difference.low:.3g}, {each.difference.high:.3g}]" if each.seeds > 1 else "one seed"
        for each in measured
    )
    contrasts = [each.contrast for each in measured] or claim.contrasts
    return {
        "published": claim.published,
        "measured": "; ".join(f"{each.contrast.name}: {each.difference.value:.3g}" for each in measured) or "not run",
        "interval": "; ".join(intervals) or "none",
        "seeds": seeds,
        "scale": scale or "none",
        "verdict": found,
        "study": claim.study,
        "rule": "; ".join(f"{each.name} > {each.above:g}" for each in contrasts),
        "note": "; ".join(filter(None, (note, claim.caveat if measured else ""))),
        "statement": claim.statement,
        "statement_zh": claim.statement_zh,
    }


def _largest_scale_measured(claim: Claim, store: StudyStore) -> tuple[list[Measured], str]:
    """A scale with enough seeds for a verdict comes before any larger one without."""
    candidates: list[tuple[list[Measured], str]] = []
    for scale in reversed(SCALES):
        if (label := study_label(claim.study, scale)) in store.labels():
            findings = store.findings(label)
            resample = cache(partial(arm_estimates, findings))  # it takes seconds, and most terms share their tasks
            measured = [found for contrast in claim.contrasts if (found := _from_study(contrast, findings, resample))]
            if len(measured) == len(claim.contrasts) and findings.listing["as_written"]:
                candidates.append((measured, scale))
    return min(candidates, key=lambda found: any(each.seeds < MIN_SEEDS for each in found[0]), default=([], ""))


def _from_study(contrast: Contrast, findings: Findings, resample: _Resample) -> Measured | None:
    terms = [(term.weight, found) for term in contrast.terms if (found := _estimate(term, findings, resample))]
    if len(terms) < len(contrast.terms):
        return None
    arms = [findings.arms[term.arm] for term in contrast.terms]
    is_about_learning = all(term.figure == "heldout_auc" for term in contrast.terms)  # then a low AUC is the result
    learnt = is_about_learning or not any(map(failed_to_learn, arms))
    return Measured(contrast, weighted_sum(terms), min(map(len, arms)), learnt)


def _estimate(term: Term, findings: Findings, resample: _Resample) -> ArmEstimate | None:
    if not (replicates := findings.arms.get(term.arm)):
        return None
    if term.figure is None:
        tasks = [task for task, cell in replicates[0].cells.items() if cell["kind"] in (term.kinds or [cell["kind"]])]
        tasks = [task for task in tasks if task not in term.without]
        return resample(tuple(tasks))[term.arm] if tasks else None
    values = {each.origin: value for each in replicates if (value := _metrics(each).get(term.figure)) is not None}
    return sample_estimate(values) if values else None


def _metrics(replicate: Replicate) -> dict[str, float]:
    heldout = replicate.run["heldout"] if replicate.run else {}
    return {f"heldout_{name}": value for name, value in heldout.items()} | dict(replicate.probes)


def _from_tables(contrast: Contrast) -> Measured:
    """Chinese-ELECTRA's test scores, each a mean of ten. The interval is over its tasks, which stand in for seeds."""
    scores = published_scores().query("source == 'chinese_electra' and split == 'test' and statistic == 'mean of 10'")
    table = scores.query("metric != 'em'").pivot(index="task", columns="model", values="value")
    values = sum(term.weight * table[term.arm] for term in contrast.terms).dropna().to_dict()  # type: ignore[union-attr]
    return Measured(contrast, weighted_sum([(1, sample_estimate(values))]), len(values))
