"""A study as its YAML file describes it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from chinese_electra.bench.eval_jobs import SuiteTask, load_suite
from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.paths import find_yaml, shipped_path
from chinese_electra.common.schema import build, override, read_yaml
from chinese_electra.tasks.settings import settings_from

SHIPPED_STUDIES = "benchmarks/studies"
SET_BY_THE_STUDY = frozenset({"steps", "seed"})
ProbeName = Literal["robustness", "cloze", "prompt", "cost"]


@dataclass(frozen=True, kw_only=True)
class Scale:
    preset: str
    flops: float
    """What each run may spend."""
    corpus: str
    """A corpus recipe, which is prepared unless --corpus is given."""
    suite: str
    seeds: int


SCALES = {
    "cpu": Scale(preset="tiny", flops=1.5e14, corpus="quickstart", suite="yardstick", seeds=3),
    "small": Scale(preset="small", flops=2e18, corpus="20g", suite="core", seeds=3),
    "base": Scale(preset="base", flops=2e19, corpus="180g", suite="core", seeds=3),
}


@dataclass(frozen=True, kw_only=True)
class Arm:
    model: str | None = None
    """A folder or hub name to judge as it is. Nothing is then pretrained."""
    preset: str | None = None
    recipe: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """As `pretrain --set` takes them."""
    generator_width: float | None = None
    generator_depth: float | None = None
    embedding_share: float | None = None
    """These three are shares of the model's width and depth, so that an arm means the same at every scale."""
    budget: float = 1.0
    """A multiple of the scale's."""
    max_tokens: int | None = None
    """A cap on the run's tokens, for text that does not grow with the scale."""
    seeds: int | None = None
    """If fewer than the scale's."""
    continues: str | None = None
    """An earlier arm, whose model this one trains further."""
    text: Literal["corpus", "tasks"] = "corpus"
    """`tasks` is the text of the suite's training splits."""
    finetune: dict[str, Any] = field(default_factory=dict)
    """Fine-tuning settings, over the suite's."""

    def __post_init__(self) -> None:
        if self.budget < 0:
            raise UserError(f"An arm's budget should be 0 or more; found {self.budget}.")
        for name in ("generator_width", "generator_depth", "embedding_share"):
            if (share := getattr(self, name)) is not None and not 0 < share <= 4:
                raise UserError(f"{name} is a share of the model's, above 0 and at most 4; found {share}.")
        require_positive("An arm's seeds", self.seeds)
        require_positive("An arm's max_tokens", self.max_tokens)
        settings_from(self.finetune, "An arm's finetune")
        if self.model and (self.settings or self.continues or self.preset):
            raise UserError(f"The arm with the model {self.model} is not pretrained. Remove its other keys.")
        if given := self.settings.keys() & SET_BY_THE_STUDY:
            raise UserError(f"An arm cannot set {min(given)}: the study does. Use `budget` or `seeds`.")


@dataclass(frozen=True, kw_only=True)
class Study:
    arms: dict[str, Arm]
    """The others are compared with the first."""
    description: str = ""
    recipe: str = "lean"
    """For every arm that names none. Few objectives take `fast`'s losses, so it would not compare them fairly."""
    settings: dict[str, Any] = field(default_factory=dict)
    """For every arm that is pretrained, under its own."""
    scales: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Changes to a scale's preset, flops, corpus, suite or seeds."""
    equal: Literal["flops", "tokens"] = "flops"
    split: str | None = None
    """`tune` for a study that chooses something. By default, the split that each task reports."""
    first_seed: int = 0
    tasks: list[str] | None = None
    """Only these of the suite's. With none, only the probes run."""
    probes: list[ProbeName] = field(default_factory=list)
    lexicon: str | None = None
    """Synonyms for the robustness probe, in place of Cilin's."""
    rate_factors: list[float] = field(default_factory=list)
    """Every arm tries its learning rate times each, on the `tune` split with a separate seed, and keeps the best."""
    tuning_budget: float = 0.25

    def __post_init__(self) -> None:
        if not self.arms:
            raise UserError("There is no arm. List one or more under `arms`.")
        earlier: list[str] = []
        for name, arm in self.arms.items():
            if arm.continues is not None and arm.continues not in earlier:
                raise UserError(
                    f"{name} continues '{arm.continues}', which is no pretrained arm above it. Add it there."
                )
            if arm.model is None:
                earlier.append(name)
        if min([*self.rate_factors, self.tuning_budget]) <= 0:
            raise UserError("rate_factors and tuning_budget should be above 0.")
        if not 0 <= self.first_seed < 1 << 31:
            raise UserError(f"first_seed should be 0 or more, and below 2^31; found {self.first_seed}.")
        for scale in self.scales:
            self.scale(scale)

    @property
    def pretrains(self) -> bool:
        """Costs alone are measured on random weights."""
        return any(arm.model is None for arm in self.arms.values()) and (self.tasks, self.probes) != ([], ["cost"])

    def scale(self, name: str) -> Scale:
        require_choice("scale", name, SCALES)
        scale = override(SCALES[name], self.scales.get(name, {}), f"scales.{name}")
        require_positive(f"scales.{name}.seeds", scale.seeds)
        if scale.flops <= 0:
            raise UserError(f"scales.{name}.flops should be above 0; found {scale.flops}.")
        return scale

    def suite_tasks(self, suite: str) -> tuple[Path, list[SuiteTask]]:
        """The suite's file, and those of its tasks on which the arms are fine-tuned."""
        path, loaded = load_suite(suite)
        for task in self.tasks or ():
            require_choice(f"task of {path.stem}", task, [entry.name for entry in loaded.tasks])
        return path, [entry for entry in loaded.tasks if self.tasks is None or entry.name in self.tasks]

    def with_parents(self, arms: Iterable[str]) -> list[str]:
        """These arms and all that they continue, in the study's order."""
        needed = set(arms)
        for name, arm in reversed(self.arms.items()):
            if name in needed and arm.continues:
                needed.add(arm.continues)
        return [name for name in self.arms if name in needed]


def load_study(name: str | Path) -> tuple[Path, Study]:
    path = find_yaml("study", SHIPPED_STUDIES, name)
    return path, build(Study, read_yaml(path), path)


def with_own_files(study: Study, path: Path, models: Mapping[str, str | Path], lexicon: str | Path | None) -> Study:
    """Apply the user's models and lexicon, and resolve the study's paths against its folder or the project's."""

    def beside(name: str) -> str:
        places = (path.parent / name, shipped_path(name)) if Path(name).suffix or "/" in name else ()
        return str(next((place for place in places if place.exists()), name))

    arms = {
        name: replace(arm, model=str(models.get(name, beside(arm.model)))) if arm.model else arm
        for name, arm in study.arms.items()
    }
    scales = {
        scale: {key: beside(str(value)) if key in ("suite", "corpus") else value for key, value in changes.items()}
        for scale, changes in study.scales.items()
    }
    return replace(
        study, arms=arms, scales=scales, lexicon=str(lexicon) if lexicon else study.lexicon and beside(study.lexicon)
    )
