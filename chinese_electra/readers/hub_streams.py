"""A hub data set named `OWNER/NAME[@REVISION][:CONFIG[:SPLIT]]`, streamed through `datasets` a shard at a time."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.readers.columnar import batch_texts, first_rows
from chinese_electra.readers.detection import with_fields
from chinese_electra.readers.framing import Parsed
from chinese_electra.readers.hub_files import HUB_PREFIX, current_commit, hub_errors, hub_file
from chinese_electra.readers.inputs import Input, Piece, ReadOptions
from chinese_electra.readers.json_sample import SAMPLE_RECORDS

_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([^:]+))?(?::([^:]*)(?::([\w.-]+))?)?", re.ASCII)
_FILE_ENDING = re.compile(r".*\.(txt|jsonl?|[ct]sv|parquet|arrow|xml|dat|wet|gz|bz2|xz|zstd?|zip|ya?ml)", re.IGNORECASE)


def is_data_set_name(spec: str) -> bool:
    """A mistyped path such as `data/news.txt` has the same shape, and should not be sent to the hub."""
    match = _NAME.fullmatch(spec)
    if not match or match[1] != spec:
        return bool(match)
    return not _FILE_ENDING.fullmatch(spec) and not Path(spec).parent.exists()


def list_shards(spec: str, options: ReadOptions) -> list[Input]:
    """An input for each data file. Those that the file readers should take come back unexamined."""
    repository, revision, config, split = _NAME.fullmatch(spec).groups()  # type: ignore[union-attr]
    split = split or "train"
    with hub_errors(spec):
        from huggingface_hub import HfFileSystem

        commit = current_commit(repository, revision)
        builder = _builder(repository, commit, config or None)
        require_choice(f"split of {repository}", split, [str(name) for name in builder.config.data_files])
        hub = HfFileSystem()
        files = [hub_file(location, hub.info(location)) for location in builder.config.data_files[split]]
        # `datasets` gives up on a file at its first bad line, where ours lose only that line.
        if builder.name == "json" or options.format or options.encoding:
            return files
        location = f"{HUB_PREFIX}{repository}@{commit}:{config or ''}:{split}"
        stream = _stream(location)
        rows = first_rows(stream.with_format("arrow").iter(SAMPLE_RECORDS))
    if stream.num_shards != len(files):
        files = [replace(files[0], name=spec, size=sum(file.size for file in files), stamp=commit)]
    example = with_fields(replace(files[0], format="datasets", location=location), rows, options)
    return [
        replace(example, name=file.name, size=file.size, stamp=file.stamp, member=index if len(files) > 1 else None)
        for index, file in enumerate(files)
    ]


def parse_shard(piece: Piece) -> Parsed:
    input = piece.input
    with hub_errors(input.name):
        stream = _stream(input.location)
        if input.member is not None:
            stream = stream.shard(stream.num_shards, input.member)
        row = 1
        for table in stream.with_format("arrow").iter(256):
            yield from enumerate(batch_texts(table, input.layout), row)
            row += table.num_rows


@lru_cache(maxsize=4)
def _builder(repository: str, commit: str, config: str | None) -> Any:
    import datasets

    try:
        return datasets.load_dataset_builder(repository, config, revision=commit)
    except RuntimeError as error:
        if "scripts are no longer supported" not in str(error):
            raise
        raise UserError(
            f"{repository} has only a loading script, which `datasets` no longer runs. Name its Parquet or JSON files "
            f"by pattern instead, as in 'hf://datasets/{repository}/FOLDER/*.jsonl.gz'."
        ) from error
    except ValueError as error:
        if "config" not in str(error).lower():
            raise
        cause = " ".join(str(error).partition("Example of usage")[0].split())[:500]
        raise UserError(f"{repository}: {cause} Choose one as in {repository}:CONFIG.") from error


def _stream(location: str) -> Any:
    repository, commit, config, split = _NAME.fullmatch(location.removeprefix(HUB_PREFIX)).groups()  # type: ignore[union-attr]
    return _builder(repository, commit, config or None).as_streaming_dataset(split)
