"""Everything that decides the stored tokens, checked before any work starts, and an estimate of that work."""

import glob
from collections import Counter
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.paths import user_path
from chinese_electra.common.storage import describe_changes, short_digest
from chinese_electra.corpus.cleaning import CleaningSettings
from chinese_electra.corpus.recipes import DATASET_PREFIX, STARTER_PREFIX, Recipe
from chinese_electra.readers import Input, find_inputs
from chinese_electra.text.segmenters import SegmenterSettings
from chinese_electra.text.vocabulary import Vocabulary

_MOST_LISTED_INPUTS = 1000
# From benchmarks/results/prepare_speed.json, on 171 MB of mixed Chinese text.
_TOKENS_PER_BYTE = 0.335
_CORPUS_BYTES_PER_TOKEN = 2.13
_CLEANING_SECONDS_PER_GB = 24.0
_BASE_SECONDS_PER_GB = 47.0
# From benchmarks/results/segmenters.json.
_SEGMENTER_SECONDS_PER_GB = {"rjieba": 53.0, "jieba": 1330.0, "ltp": 520.0, "none": 0.0}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_SIGNATURE_BYTES_PER_BYTE = 0.3  # 460 bytes a document (dedup_scale.json), and documents of 1.5 kB


@dataclass(frozen=True)
class CorpusPlan:
    recipe: Recipe
    inputs: dict[str, list[Input]]
    """By source. The quickstart's text is not among them: it is written out only if there is work to do."""
    vocabulary: Vocabulary | None
    """None builds one."""
    segmenter: SegmenterSettings
    cleaning: CleaningSettings | None
    chosen: frozenset[str] = frozenset()
    """The cleaning settings that the user gave, as against defaults, which may change."""

    @property
    def removes_duplicates(self) -> bool:
        return self.cleaning is not None and self.cleaning.deduplicate != "none"

    def repeated_inputs(self) -> list[str]:
        """Files that two sources would both read, and read the same field of."""
        uses = Counter((found.location, found.stamp, found.field) for found in chain(*self.inputs.values()))
        return [location for (location, _, _), count in uses.items() if count > 1]

    def identity(self) -> dict[str, Any]:
        """Everything that the tokens depend on. The sequence length, source weights and workers are not part of it."""
        return {
            "sources": list(self.inputs),
            "inputs": {name: self._source_identity(name) for name in self.inputs},
            "heldout_share": self.recipe.heldout_share,
            "vocab": self.vocabulary.fingerprint if self.vocabulary else "build",
            "segmenter": self.segmenter.name,
            "user_dictionaries": digest(self.segmenter.user_words) if self.segmenter.user_words else None,
            "ltp_model": _stamp_files(sorted(Path(model).iterdir())) if (model := self.segmenter.ltp_model) else None,
            "clean": self.cleaning is not None,
            "cleaning": asdict(self.cleaning) if self.cleaning else None,
            "chosen": sorted(self.chosen),
        }

    def _source_identity(self, name: str) -> dict[str, Any]:
        stamps = [(stable_name(found), found.stamp) for found in self.inputs[name]]
        return {
            "files": dict(stamps) if len(stamps) <= _MOST_LISTED_INPUTS else {f"a file of '{name}'": digest(stamps)},
            "order": digest(stamps or self.recipe.locations(name)),
            "budget_bytes": self.recipe.budget_bytes(name),
            **asdict(self.recipe.sources[name].read_options),
        }


def digest(value: object) -> str:
    return short_digest(value, sort_keys=False)


def is_remote(found: Input) -> bool:
    return not Path(found.location).is_absolute()


def stable_name(found: Input) -> str:
    """A name that is the same from any working folder, and after a commit to the hub that leaves the file alone."""
    return found.name if is_remote(found) else found.location


def find_source_inputs(recipe: Recipe, name: str) -> list[Input]:
    specs = [spec for spec in recipe.locations(name) if not spec.startswith(STARTER_PREFIX)]
    return list(
        dict.fromkeys(found for spec in specs for found in find_inputs(spec, recipe.sources[name].read_options))
    )


def refuse_output_among_inputs(recipe: Recipe, out: Path) -> None:
    for name in recipe.sources:
        for spec in recipe.locations(name):
            if not spec.startswith(STARTER_PREFIX) and _reaches_into(user_path(spec), out):
                raise UserError(
                    f"--out {out} lies inside the input {spec}, so a second run would read it as text. "
                    "Give --out a folder elsewhere."
                )


def _reaches_into(folder_or_glob: Path, out: Path) -> bool:
    """`out` may not exist yet, so its name is matched against the glob's, part by part."""
    parts = folder_or_glob.parts
    plain = parts if folder_or_glob.exists() else tuple(takewhile(lambda part: not glob.has_magic(part), parts))
    folder = Path(*plain).resolve()
    if not folder.is_dir() or not out.resolve().is_relative_to(folder):
        return False
    patterns = takewhile(lambda part: part != "**", parts[len(plain) :])
    return all(map(fnmatch, out.resolve().relative_to(folder).parts, patterns))


def identity_changes(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Describe how two identities differ, naming files and settings."""
    before, after = (
        {file: stamp for source in identity.get("inputs", {}).values() for file, stamp in source["files"].items()}
        for identity in (stored, wanted)
    )
    changes = [
        f"{file} {'is new' if file not in before else 'is no longer an input' if file not in after else 'has changed'}"
        for file in {**before, **after}
        if before.get(file) != after.get(file)
    ]
    # A corpus keeps the evaluation text that it began with. The first release listed its files here.
    ignored = ["chosen", "evaluation_files"]
    if changes:
        ignored.append("inputs")
    if stored.get("clean") != wanted["clean"]:
        ignored.append("cleaning")
    stored, wanted = ({key: each[key] for key in each if key not in ignored} for each in (stored, wanted))
    return changes + describe_changes(stored, wanted)


def _stamp_files(paths: list[Path]) -> str | None:
    return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]) if paths else None


@dataclass(frozen=True)
class SourceEstimate:
    name: str
    text_bytes: int
    download_bytes: int
    weight: float | None
    licence: str | None


@dataclass(frozen=True)
class CorpusEstimate:
    sources: tuple[SourceEstimate, ...]
    workers: int
    text_bytes: int
    download_bytes: int
    tokens: int
    """If cleaning drops nothing."""
    corpus_bytes: int
    disk_bytes: int
    """At the peak, when the shards and the tokens they are joined from both exist."""
    seconds: float
    """Processing alone, on cores like the benchmark's; downloading is not included."""


def estimate_recipe(
    recipe: Recipe, *, segmenter: str, workers: int, clean: bool, inputs: dict[str, list[Input]] | None = None
) -> CorpusEstimate:
    """The disk and time that preparing will take, without reading the text."""
    sources = tuple(_estimate_source(recipe, name, (inputs or {}).get(name)) for name in recipe.sources)
    text = sum(source.text_bytes for source in sources)
    tokens = int(float(f"{text * _TOKENS_PER_BYTE:.2g}"))
    corpus = round(text * _TOKENS_PER_BYTE * _CORPUS_BYTES_PER_TOKEN)
    cleaning_seconds, signatures = (_CLEANING_SECONDS_PER_GB, text * _SIGNATURE_BYTES_PER_BYTE) if clean else (0, 0)
    seconds_per_gb = _BASE_SECONDS_PER_GB + _SEGMENTER_SECONDS_PER_GB[segmenter] + cleaning_seconds
    return CorpusEstimate(
        sources=sources,
        workers=workers,
        text_bytes=text,
        download_bytes=sum(source.download_bytes for source in sources),
        tokens=tokens,
        corpus_bytes=corpus,
        disk_bytes=round(2 * corpus + signatures),
        seconds=1 + text / 1e9 * seconds_per_gb / workers,
    )


def _estimate_source(recipe: Recipe, name: str, inputs: list[Input] | None) -> SourceEstimate:
    source = recipe.sources[name]
    budget, (location, *_) = recipe.budget_bytes(name), recipe.locations(name)
    on_hub = location.startswith(DATASET_PREFIX)
    if source.text_gb and (on_hub or not recipe.mirror):
        text, download = source.text_gb * 1e9, (source.download_gb or source.text_gb) * 1e9 if on_hub else 0
    elif on_hub and budget and not inputs:  # of unknown size, so taken to fill its budget
        text, download = budget, budget / _expansion(location.endswith(_COMPRESSED), location.endswith(".parquet"))
    else:
        inputs = inputs or find_source_inputs(recipe, name)
        text = sum(found.size * _expansion(bool(found.compression), found.format == "parquet") for found in inputs)
        download = sum(found.size for found in inputs if is_remote(found))
    share = min(1, (budget or text) / text) if text else 0
    return SourceEstimate(name, round(text * share), round(download * share), source.weight, source.licence)


def _expansion(is_compressed: bool, is_parquet: bool) -> float:
    """Text per stored byte: assumed, and not measured for the file at hand."""
    return 2.8 if is_compressed else 1.6 if is_parquet else 1
