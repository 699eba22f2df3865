"""Turn a study's arms into pretraining runs, and forecast what they cost."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Any

import pandas as pd

from chinese_electra.bench.eval_jobs import ModelRef
from chinese_electra.common.errors import UserError
from chinese_electra.common.schema import override
from chinese_electra.common.storage import short_digest
from chinese_electra.model.stock import FAMILIES
from chinese_electra.objectives.registry import OBJECTIVES
from chinese_electra.pretraining.cost import RunCost, steps_for
from chinese_electra.pretraining.presets import customise, preset_settings
from chinese_electra.pretraining.settings import FREE_TO_CHANGE, Settings
from chinese_electra.pretraining.warm_start import (
    FIXED_BY_CHECKPOINT,
    FIXED_BY_ITS_GENERATOR,
    LEFT_OUT_OF_FAST,
    can_continue_pair,
    fixed_settings,
    for_continuing,
)
from chinese_electra.studies.spec import Arm, Scale, Study
from chinese_electra.tasks.settings import ModelTraits

_HEAD_WIDTH = 64
_CONTINUING_SEED_STEP = 1 << 20
# Rough throughputs, for a forecast that needs no timing. `pretrain --dry-run` times a real step.
_CPU_THROUGHPUT = "core-hours at 50 GFLOP/s", 5e10
_GPU_THROUGHPUT = "GPU-hours at 100 TFLOP/s", 1e14
_MAX_CPU_FLOPS = 1e17
_BUILT_VOCABULARY, BERT_VOCABULARY = 8192, 21128


@dataclass(frozen=True)
class Run:
    key: str
    """It depends only on what is computed, so studies share the runs that they have in common."""
    settings: Settings
    changes: Mapping[str, Any]
    """What `pretrain` is given beside the preset and the recipe."""
    text: str
    parent: "Run | None" = None

    @property
    def origin(self) -> str:
        """The key of the run that started from no other."""
        return self.parent.origin if self.parent else self.key

    def model_ref(self, name: str, source: str) -> ModelRef:
        settings = self.settings
        positions = settings.embeddings.positions if settings.objective_class.has_absolute_positions else None
        traits = ModelTraits(
            settings.stock_family, settings.model.hidden, positions, settings.seq_len, settings.model.layers
        )
        return ModelRef(name, source, self.key, traits)


@dataclass(frozen=True)
class Planner:
    study: Study
    scale: Scale
    vocabulary_size: int
    texts: Mapping[str, Any] | None = None
    """What identifies each value of an arm's `text`. Until there is a corpus, its name does."""

    def run(self, name: str, seed: int, lr_factors: Mapping[str, float], budget: float = 1.0) -> Run:
        arm = self.study.arms[name]
        try:
            return self._run(arm, seed, lr_factors, lr_factors.get(name, 1.0), budget)
        except UserError as error:
            raise UserError(f"The arm {name}: {error}") from None

    def check(self) -> None:
        for name, arm in self.study.arms.items():
            if arm.model is None:
                self.run(name, 0, {})

    def _run(self, arm: Arm, seed: int, lr_factors: Mapping[str, float], lr_factor: float, budget: float) -> Run:
        parent = self.run(arm.continues, seed, lr_factors, budget) if arm.continues else None
        base = preset_settings(arm.preset or self.scale.preset, arm.recipe or self.study.recipe, self.vocabulary_size)
        changes = {**self.study.settings, **arm.settings}
        if parent:  # as `--init-from` will have it
            base = override(for_continuing(parent.settings), LEFT_OUT_OF_FAST)
            dropped = (*FIXED_BY_CHECKPOINT, *FIXED_BY_ITS_GENERATOR, *LEFT_OUT_OF_FAST, "steps")
            changes = {key: value for key, value in parent.changes.items() if not key.startswith(dropped)}
            changes |= {"optimizer.learning_rate": base.optimizer.learning_rate / 2, **arm.settings}
        changes |= _relative_shapes(arm, customise(base, changes))
        if parent:
            _check_continuation(parent.settings, changes)
        # With its parent's seed, a run would be given the same sequences and masks that the parent began with.
        seed = parent.settings.seed + _CONTINUING_SEED_STEP if parent else seed
        changes |= {"seq_len": customise(base, changes).seq_len, "seed": seed}
        if lr_factor != 1:
            changes["optimizer.learning_rate"] = customise(base, changes).optimizer.learning_rate * lr_factor
        spent = self._budget_per_run() * arm.budget * budget
        changes["steps"] = steps_for(customise(base, changes), self.study.equal, spent)
        if arm.max_tokens:
            changes["steps"] = min(changes["steps"], steps_for(customise(base, changes), "tokens", arm.max_tokens))
        settings = customise(base, changes)
        chosen = {
            key: value
            for key, value in _non_default(settings).items()
            if key not in (*FREE_TO_CHANGE, "preset", "recipe")
        }
        text = self.texts[arm.text] if self.texts else arm.text
        return Run(short_digest([chosen, text, parent and parent.key]), settings, changes, arm.text, parent)

    def _budget_per_run(self) -> float:
        """With equal tokens, each arm gets those that the preset's plain run does for the scale's FLOPs."""
        if self.study.equal == "flops":
            return self.scale.flops
        cost = RunCost(preset_settings(self.scale.preset, self.study.recipe, self.vocabulary_size)).whole
        return self.scale.flops * cost.tokens / cost.flops


def _check_continuation(parent: Settings, changes: Mapping[str, Any]) -> None:
    """`pretrain` would refuse these too, but only once the parent had been trained."""
    objective = changes.get("objective", parent.objective)
    if not OBJECTIVES[objective].can_continue or parent.stock_family not in FAMILIES:
        raise UserError(f"{objective} cannot continue a run of {parent.objective}. Remove `continues`.")
    keeps_generator = OBJECTIVES[objective].detects and parent.detects and parent.detection.generator == "network"
    for key in fixed_settings(changes, keeps_generator):
        raise UserError(f"{key} comes from the arm that it continues. Set it there.")
    if not can_continue_pair(changes.get("detection.sharing"), changes.get("detection.training")):
        raise UserError("a continued pair is trained together, sharing as it did. Remove `continues`, or that setting.")


def _relative_shapes(arm: Arm, settings: Settings) -> dict[str, int]:
    shape: dict[str, int] = {}
    if arm.generator_width:
        hidden = max(8, round(settings.model.hidden * arm.generator_width / 8) * 8)
        head_width = min(_HEAD_WIDTH, settings.model.hidden // settings.model.heads)
        heads = hidden // head_width if hidden % head_width == 0 and hidden > head_width else 2
        shape |= {"generator.hidden": hidden, "generator.heads": heads, "generator.feed_forward": 4 * hidden}
    if arm.generator_depth:
        shape["generator.layers"] = max(1, round(settings.model.layers * arm.generator_depth))
    if arm.embedding_share:
        shape["embeddings.width"] = max(8, round(settings.model.hidden * arm.embedding_share / 8) * 8)
    return shape


def _non_default(settings: Any) -> dict[str, Any]:
    """The values that are not their fields' defaults. Adding or removing an option then changes no key."""
    found: dict[str, Any] = {}
    for each in fields(settings):
        value = getattr(settings, each.name)
        if is_dataclass(value):
            found |= {f"{each.name}.{key}": inner for key, inner in _non_default(value).items()}
        elif each.default is MISSING or value != each.default:
            found[each.name] = value
    return found


def forecast(
    spec: Study, scale: Scale, vocabulary_size: int | None, arms: Sequence[str] = ()
) -> tuple[pd.DataFrame, str]:
    """The cost of each arm, or of those that `arms` need, as a table and as text. Finished runs still count."""
    vocabulary_size = vocabulary_size or (_BUILT_VOCABULARY if scale.preset == "tiny" else BERT_VOCABULARY)
    planner = Planner(spec, scale, vocabulary_size)
    rows, counted = [], set()
    for name in spec.with_parents(arms or spec.arms):
        arm = spec.arms[name]
        seeds = min(arm.seeds or scale.seeds, scale.seeds)
        row = {"arm": name, "seeds": seeds, "steps": 0, "tokens": 0, "flops": 0.0, "total_flops": 0.0}
        if arm.model is None and spec.pretrains:
            run = planner.run(name, spec.first_seed, {})
            cost = RunCost(run.settings).whole
            runs = 0 if run.key in counted else seeds + len(spec.rate_factors) * spec.tuning_budget
            row |= {"steps": run.settings.steps, "tokens": cost.tokens, "flops": float(cost.flops)}
            row["total_flops"] = runs * float(cost.flops)
            counted.add(run.key)
        rows.append(row)
    table = pd.DataFrame(rows)
    whole, rounded = "{:,}".format, "{:.3g}".format
    formats = {"steps": whole, "tokens": whole, "flops": rounded, "total_flops": rounded}
    lines = [table.to_string(index=False, formatters=formats), ""]
    if total := table["total_flops"].sum():
        lines.append(f"Pretraining on {scale.corpus} with {vocabulary_size:,} token types: {describe_cost(total)}.")
    else:
        lines.append("Nothing is pretrained: 0 FLOPs.")
    work = [] if spec.tasks == [] else [f"fine-tuning on {scale.suite}"]
    work += [f"the {name} probe" for name in spec.probes]
    judged = table["seeds"][table["arm"].isin(list(arms or spec.arms))].sum()
    lines.append(f"Then, for each of {judged} runs: {', '.join(work) or 'nothing more'}.")
    return table, "\n".join(lines) + "\n"


def describe_cost(flops: float) -> str:
    unit, throughput = _GPU_THROUGHPUT if flops > _MAX_CPU_FLOPS else _CPU_THROUGHPUT
    return f"{flops:.3g} FLOPs, about {flops / throughput / 3600:,.1f} {unit}"
