"""What preparing a corpus will take, worked out without reading it."""

from dataclasses import dataclass

from chinese_electra.corpus.plan import find_source_inputs, is_remote
from chinese_electra.corpus.recipes import HUB_PREFIX, Recipe
from chinese_electra.readers import Input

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
class SourceEstimate:
    name: str
    text_bytes: int
    download_bytes: int
    weight: float | None
    licence: str | None


@dataclass(frozen=True)
class Estimate:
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
) -> Estimate:
    sources = tuple(_estimate_source(recipe, name, (inputs or {}).get(name)) for name in recipe.sources)
    text = sum(source.text_bytes for source in sources)
    tokens = int(float(f"{text * _TOKENS_PER_BYTE:.2g}"))
    corpus = round(text * _TOKENS_PER_BYTE * _CORPUS_BYTES_PER_TOKEN)
    seconds_per_gb = _BASE_SECONDS_PER_GB + _SEGMENTER_SECONDS_PER_GB[segmenter] + clean * _CLEANING_SECONDS_PER_GB
    return Estimate(
        sources=sources,
        workers=workers,
        text_bytes=text,
        download_bytes=sum(source.download_bytes for source in sources),
        tokens=tokens,
        corpus_bytes=corpus,
        disk_bytes=round(2 * corpus + clean * text * _SIGNATURE_BYTES_PER_BYTE),
        seconds=1 + text / 1e9 * seconds_per_gb / workers,
    )


def _estimate_source(recipe: Recipe, name: str, inputs: list[Input] | None) -> SourceEstimate:
    source = recipe.sources[name]
    budget, (location, *_) = recipe.budget_bytes(name), recipe.locations(name)
    on_hub = location.startswith(HUB_PREFIX)
    if source.text_gb and (on_hub or not recipe.mirror):
        text, download = source.text_gb * 1e9, on_hub * (source.download_gb or source.text_gb) * 1e9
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
