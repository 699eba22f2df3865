"""What a corpus is made of: a recipe from YAML, or the one implied by the inputs on a command line."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.paths import find_yaml, one_or_many, shipped_files, shipped_path, user_path
from chinese_electra.common.schema import build, override, read_yaml
from chinese_electra.corpus.cleaning import CleaningSettings
from chinese_electra.readers import ReadOptions
from chinese_electra.text.vocabulary_sources import DEFAULT_VOCABULARY

DATASET_PREFIX = "hf://datasets/"
STARTER_PREFIX = "starter:"
BUILD_VOCABULARY = "build"
_CLEANING_KEYS = {setting.name for setting in fields(CleaningSettings)}
_MOST_NAMED_INPUTS = 64  # more than that is a shell's expansion of a glob, and means one source


@dataclass(frozen=True)
class RecipeSource:
    input: tuple[str, ...]
    """Files, folders, globs or hub data sets."""
    format: str | None = None
    encoding: str | None = None
    text_field: str | None = None
    weight: float | None = None
    """Relative share of pretraining sequences. Give every source one, or none to mix them by size."""
    budget_share: float | None = None
    """The part of the recipe's `budget_gb` that is read from this source."""
    licence: str | None = None
    text_gb: float | None = None
    download_gb: float | None = None
    """With `text_gb`, the size of the whole source. Only estimates use them, and so need no network."""

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(format=self.format, encoding=self.encoding, field=self.text_field)


@dataclass(frozen=True)
class Recipe:
    sources: dict[str, RecipeSource]
    description: str = ""
    vocab: str = DEFAULT_VOCABULARY
    budget_gb: float | None = None
    """UTF-8 text to read, before cleaning. Sources without a `budget_share` divide what is left equally."""
    heldout_share: float = 0.005
    mirror: str | None = None
    """A folder with copies of the hub sources, each in ORG/NAME."""
    cleaning: CleaningSettings = field(default_factory=CleaningSettings)

    def __post_init__(self) -> None:
        if not self.sources:
            raise UserError("There is no source. Give at least one input.")
        if not 0 <= self.heldout_share <= 0.5:
            raise UserError(f"heldout_share should be from 0 to 0.5; found {self.heldout_share}.")
        if self.budget_gb is not None and self.budget_gb <= 0:
            raise UserError(f"budget_gb should be above 0; found {self.budget_gb}.")
        for name, source in self.sources.items():
            if not source.input or not all(source.input):
                raise UserError(f"The input of the source '{name}' is empty. Name a file, folder, glob or data set.")
            for key in ("weight", "budget_share", "text_gb", "download_gb"):
                if (value := getattr(source, key)) is not None and value <= 0:
                    raise UserError(f"sources.{name}.{key} should be above 0; found {value}.")
        unweighted = [name for name, source in self.sources.items() if source.weight is None]
        if 0 < len(unweighted) < len(self.sources):
            raise UserError(f"The source '{unweighted[0]}' has no weight. Give every source one, or none of them.")
        shares = [source.budget_share for source in self.sources.values()]
        if (given := sum(filter(None, shares))) > (1 - 1e-9 if None in shares else 1 + 1e-9):
            raise UserError(f"The budget shares add up to {given:g}. Lower them, so that all the sources fit within 1.")

    def budget_bytes(self, name: str) -> int | None:
        if self.budget_gb is None:
            return None
        shares = [source.budget_share for source in self.sources.values()]
        share = self.sources[name].budget_share or (1 - sum(filter(None, shares))) / shares.count(None)
        return max(1, round(self.budget_gb * share * 1e9))

    def locations(self, name: str) -> list[str]:
        """A source's inputs, in the mirror where there is one."""
        return [
            str(user_path(self.mirror) / re.sub(r"@[^/]+", "", spec.removeprefix(DATASET_PREFIX), count=1))
            if self.mirror and spec.startswith(DATASET_PREFIX)
            else spec
            for spec in self.sources[name].input
        ]


def resolve_recipe(
    inputs: str | Path | Sequence[str | Path], overrides: Mapping[str, Any], **source_options: str | None
) -> Recipe:
    """`source_options` (format, encoding, text_field) apply to every source."""
    given = one_or_many(inputs)
    recipes = [spec for spec in given if _names_recipe(spec)]
    if recipes and len(given) > 1:
        raise UserError(
            f"{recipes[0]} is a corpus recipe, which lists its own sources. Give it alone, or add the other inputs to "
            f"a copy of {find_yaml('corpus recipe', 'corpora', recipes[0])}."
        )
    recipe = _read_recipe(recipes[0]) if recipes else Recipe(_implied_sources([os.fspath(spec) for spec in given]))

    options: dict[str, Any] = {key: value for key, value in source_options.items() if value is not None}
    recipe = replace(recipe, sources={name: replace(source, **options) for name, source in recipe.sources.items()})
    full_keys = {f"cleaning.{key}" if key in _CLEANING_KEYS else key: value for key, value in overrides.items()}
    return override(recipe, full_keys)


def chosen_cleaning(inputs: str | Path | Sequence[str | Path], overrides: Mapping[str, Any]) -> frozenset[str]:
    """The cleaning settings that `--set` or the user's own recipe gives. The project's recipes only hold defaults."""
    keys = {key.removeprefix("cleaning.") for key in overrides}
    for spec in filter(_names_recipe, one_or_many(inputs)):
        path = find_yaml("corpus recipe", "corpora", spec)
        if path.resolve().parent not in map(shipped_path, ("corpora", "benchmarks")):
            keys |= set(read_yaml(path).get("cleaning", ()))
    return frozenset(keys & _CLEANING_KEYS)


def _names_recipe(spec: str | Path) -> bool:
    return Path(spec).suffix.lower() in (".yaml", ".yml") or (
        isinstance(spec, str) and spec in shipped_files("corpora")
    )


def _read_recipe(spec: str | Path) -> Recipe:
    path = find_yaml("corpus recipe", "corpora", spec)
    if path != Path(spec) and Path(spec).exists():
        logger.info(f"Using the corpus recipe '{spec}'. For the file or folder of that name, write ./{spec}.")
    recipe = build(Recipe, read_yaml(path), path)

    def variable(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise UserError(f"{path} uses {found[0]}, which is not set. Set it to the folder that holds those files.")
        return os.environ[found[1]]

    def beside_recipe(location: str) -> str:
        location = re.sub(r"\$\{(\w+)\}", variable, location)
        # A relative path is taken from the recipe's folder; ORG/NAME with no such folder stays a hub name.
        first = re.split(r"[/\\]", location)[0]
        is_local = not Path(location).is_absolute() and ((path.parent / first).exists() or "*" in first)
        return str(path.parent / location) if is_local else location

    sources = {
        name: replace(source, input=tuple(map(beside_recipe, source.input))) for name, source in recipe.sources.items()
    }
    cleaning = replace(recipe.cleaning, benchmarks=tuple(map(beside_recipe, recipe.cleaning.benchmarks)))
    return replace(recipe, sources=sources, cleaning=cleaning, mirror=recipe.mirror and beside_recipe(recipe.mirror))


def _implied_sources(specs: list[str]) -> dict[str, RecipeSource]:
    if len(specs) > _MOST_NAMED_INPUTS:
        return {"files": RecipeSource(tuple(specs))}
    sources: dict[str, RecipeSource] = {}
    for spec in specs:
        name = stem = _source_name(spec)
        number = 1
        while name in sources:
            number += 1
            name = f"{stem}-{number}"
        sources[name] = RecipeSource((spec,))
    return sources


def _source_name(spec: str) -> str:
    """The last part of the path that is not a pattern, without suffixes. It has no dot, so `--set` can name it."""
    parts = [part for part in Path(os.path.normpath(Path(spec).absolute())).parts if not re.search(r"[*?]", part)]
    if Path(*parts) == user_path("~"):  # its name is the user's, and a source's name goes on a model's card
        return "text"
    printable = parts[-1].encode("utf-8", "replace").decode()
    return printable.strip("./\\").partition(".")[0] or "text"
