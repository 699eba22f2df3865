"""Turn what the user named into a list of inputs, in an order that is the same on every machine."""

import glob
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from zipfile import ZipInfo

from chinese_electra.common.arguments import user_path
from chinese_electra.common.errors import UserError
from chinese_electra.common.progress import say
from chinese_electra.readers.compression import compression_of, is_clutter
from chinese_electra.readers.detection import detect
from chinese_electra.readers.encodings import show_bad_characters
from chinese_electra.readers.hub_files import is_hub_address, list_hub_files
from chinese_electra.readers.hub_streams import is_data_set_name, list_shards
from chinese_electra.readers.inputs import Input, ReadOptions
from chinese_electra.readers.opening import open_archive, open_location

_NOT_DATA = re.compile(
    r"(readme([._-][\w.-]*)?|licen[cs]e|copying|notice)(\.md|\.txt|\.rst)?|sources\.md|_success|(md5|sha\d+)sums?(\.txt)?"
    r"|(dataset_infos?|dataset_dict|state)\.json"
    r"|.*\.(py|pyc|sh|ipynb|ya?ml|lock|md5|sha1|sha256|crc|png|jpe?g|gif|webp|svg|ico|mp3|mp4|wav)",
    re.IGNORECASE,
)


def find_inputs(spec: str, options: ReadOptions) -> list[Input]:
    """List and examine the inputs that a file, folder, glob or hub data set stands for."""
    if is_hub_address(spec):
        return _examine_alike(_without_extras(list_hub_files(spec), spec), options)
    path = user_path(spec)
    if spec and os.path.lexists(path):
        files = _without_extras(list(_walk(path)), spec) if path.is_dir() else [_local_file(path)]
    elif glob.has_magic(spec):
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)), key=lambda match: match.parts)  # noqa: PTH207
        found = (file for match in matches for file in (_walk(match) if match.is_dir() else [_local_file(match)]))
        files = _without_extras(list({file.location: file for file in found}.values()), spec)
    elif is_data_set_name(spec):
        shards = list_shards(spec, options)
        return shards if shards[0].format == "datasets" else _examine_alike(shards, options)
    else:
        raise UserError(f"{spec or repr(spec)}: no such file or folder. Check the path.")
    return [input for file in files for input in _examine(file, options)]


def _local_file(path: Path) -> Input:
    name = show_bad_characters(str(path))
    try:
        status = path.stat()
    except OSError as error:
        raise UserError(f"{name} cannot be read ({error.strerror}). Repair or remove it.") from None
    if not stat.S_ISREG(status.st_mode):
        raise UserError(f"{name} is a pipe or a device, and inputs are read more than once. Save it to a file first.")
    stamp = f"{status.st_size}-{status.st_mtime_ns}"
    return Input(name=name, size=status.st_size, stamp=stamp, format="", location=str(path.absolute()))


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Input]:
    if folder.resolve() in above:  # a link to a folder further up
        return
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"{folder} cannot be listed ({error.strerror}). Check its permissions.") from None
    for entry in entries:
        if is_clutter(entry.name) or entry.name == "lost+found":
            continue
        if entry.is_dir():
            yield from _walk(entry, above | {folder.resolve()})
        else:
            yield _local_file(entry)


def _without_extras(files: list[Input], spec: str) -> list[Input]:
    """Leave out, and name, what comes with a data set and is not its text."""
    extras = {file.name for file in files if _NOT_DATA.fullmatch(Path(file.name).name)}
    if len(extras) == len(files) and not (files and glob.has_magic(spec)):
        only = (
            f", only {min(extras)} and the like. Name such a file itself to read it" if extras else ". Check the path"
        )
        raise UserError(f"{spec}: no data files were found{only}.")
    if len(extras) in (0, len(files)):
        return files
    more = f" and {len(extras) - 3:,} more" if len(extras) > 3 else ""
    say(f"Not read, as they do not look like data: {', '.join(sorted(extras)[:3])}{more}. Name a file to read it.")
    return [file for file in files if file.name not in extras]


def _examine(file: Input, options: ReadOptions) -> list[Input]:
    with open_location(file.location) as stream:
        is_zip = compression_of(stream.read(16)) == "zip"
    if not is_zip:
        return [detect(file, options)]
    archive = open_archive(file)
    if "[Content_Types].xml" in archive.NameToInfo or "META-INF/manifest.xml" in archive.NameToInfo:
        raise UserError(f"{file.name} is an Office document. Save it as CSV or plain text, or leave it out.")
    entries = [(_member_name(entry), index, entry) for index, entry in enumerate(archive.infolist())]
    if sum(entry.compress_size for _, _, entry in entries) > file.size:
        raise UserError(f"{file.name}: its members overlap, so it is damaged or a zip bomb. Leave it out.")
    members = [
        replace(file, name=f"{file.name}/{name}", size=entry.compress_size, stamp=f"{file.stamp}#{index}", member=index)
        for name, index, entry in sorted(entries, key=lambda item: (PurePosixPath(item[0]).parts, item[1]))
        if name and not name.endswith("/") and not is_clutter(name)
    ]
    return [detect(member, options) for member in _without_extras(members, file.name)]


def _member_name(entry: ZipInfo) -> str:
    """Chinese Windows writes names in GBK, and macOS in UTF-8, without saying so."""
    if not entry.flag_bits & 0x800:
        for encoding in ("utf-8", "gb18030"):
            try:
                return entry.filename.encode("cp437").decode(encoding)
            except UnicodeError:
                continue
    return entry.filename


def _examine_alike(files: list[Input], options: ReadOptions) -> list[Input]:
    """A hub source may have thousands of shards, so one is examined for those of its folder and ending."""
    examples: dict[tuple[str, str], Input] = {}
    inputs = []
    for file in files:
        path = PurePosixPath(file.name)
        kind = (
            str(path.parent),
            "".join(suffix for suffix in path.suffixes[-2:] if suffix[1:2].isalpha() and len(suffix) < 9),
        )
        if kind in examples:
            inputs.append(
                replace(examples[kind], name=file.name, size=file.size, stamp=file.stamp, location=file.location)
            )
            continue
        inputs += _examine(file, options)
        last = inputs[-1]
        # A table without rows shows no text column, and the others would be read as if they had none.
        is_typical = last.field is not None if last.format in ("parquet", "arrow") else last.format in ("jsonl", "wet")
        if last.member is None and is_typical:
            examples[kind] = last
    return inputs
