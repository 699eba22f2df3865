"""What a study would cost, worked out without a corpus, a task or a model."""

from collections.abc import Sequence

import pandas as pd

from chinese_electra.pretraining.cost import RunCost
from chinese_electra.studies.runs import Planner
from chinese_electra.studies.spec import Scale, Study

# Round figures of the right order, for a forecast that needs no timing. `pretrain --dry-run` times a real step.
_ASSUMED_RATES = {"core-hours at 50 GFLOP/s": 5e10, "GPU-hours at 100 TFLOP/s": 1e14}
_MOST_FLOPS_FOR_A_CPU = 1e17
_BUILT_VOCABULARY, BERT_VOCABULARY = 8192, 21128


def forecast(
    spec: Study, size: Scale, vocabulary_size: int | None, arms: Sequence[str] = ()
) -> tuple[pd.DataFrame, str]:
    """A row for each arm, or for those that `arms` need, and the same in words. Finished runs are not taken off."""
    vocabulary_size = vocabulary_size or (_BUILT_VOCABULARY if size.preset == "tiny" else BERT_VOCABULARY)
    planner = Planner(spec, size, vocabulary_size)
    rows, counted = [], set()
    for name in spec.with_parents(arms or spec.arms):
        arm = spec.arms[name]
        seeds = min(arm.seeds or size.seeds, size.seeds)
        row = {"arm": name, "seeds": seeds, "steps": 0, "tokens": 0, "flops": 0.0, "total_flops": 0.0}
        if arm.model is None and spec.pretrains:
            run = planner.run(name, spec.first_seed, {})
            cost = RunCost(run.settings).whole
            runs = (seeds + len(spec.rate_factors) * spec.tuning_budget) * (run.key not in counted)
            row |= {"steps": run.settings.steps, "tokens": cost.tokens, "flops": float(cost.flops)}
            row["total_flops"] = runs * float(cost.flops)
            counted.add(run.key)
        rows.append(row)
    table = pd.DataFrame(rows)
    formats = {
        "steps": "{:,}".format,
        "tokens": "{:,}".format,
        "flops": "{:.3g}".format,
        "total_flops": "{:.3g}".format,
    }
    lines = [table.to_string(index=False, formatters=formats), ""]
    if total := table["total_flops"].sum():
        lines.append(f"Pretraining on {size.corpus} with {vocabulary_size:,} token types: {describe_cost(total)}.")
    else:
        lines.append("Nothing is pretrained: 0 FLOPs.")
    work = [f"fine-tuning on {size.suite}"] * (spec.tasks != []) + [f"the {name} probe" for name in spec.probes]
    judged = table["seeds"][table["arm"].isin(list(arms or spec.arms))].sum()
    lines.append(f"Then, for each of {judged} runs: {', '.join(work) or 'nothing more'}.")
    return table, "\n".join(lines) + "\n"


def describe_cost(flops: float) -> str:
    unit, rate = list(_ASSUMED_RATES.items())[int(flops > _MOST_FLOPS_FOR_A_CPU)]
    return f"{flops:.3g} FLOPs, about {flops / rate / 3600:,.1f} {unit}"
