"""Turn what the user named into a list of inputs, in an order that is the same on every machine."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from zipfile import ZipInfo

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, blank_unprintable, format_bytes, logger
from chinese_electra.common.paths import user_path
from chinese_electra.readers.compression import compression_of, is_clutter
from chinese_electra.readers.encodings import show_bad_characters
from chinese_electra.readers.fields import with_fields
from chinese_electra.readers.formats import binary_tables, tagged
from chinese_electra.readers.hub import is_data_set_name, is_hub_address, list_by_pattern, list_split
from chinese_electra.readers.inputs import Detected, Input, ReadOptions
from chinese_electra.readers.opening import open_archive, open_location
from chinese_electra.readers.parsing import detect

_NOT_DATA = re.compile(
    r"(readme([._-][\w.-]*)?|licen[cs]e|copying|notice)(\.md|\.txt|\.rst)?|sources\.md|_success|(md5|sha\d+)sums?(\.txt)?"
    r"|(dataset_infos?|dataset_dict|state)\.json"
    r"|(annotation|visual|tools|kb_shortcuts)\.conf|.*\.(ann|py|pyc|sh|ipynb|ya?ml|lock|md5|sha1|sha256|crc|png|jpe?g|gif|webp|svg|ico|mp3|mp4|wav)",
    re.IGNORECASE,
)
_ENCODING_NAMES = {"cp950": "big5 (cp950)"}
_MOST_LINES_DESCRIBED = 30


def find_inputs(spec: str, options: ReadOptions) -> list[Input]:
    """List and examine the inputs that a file, folder, glob or hub data set stands for."""
    if is_hub_address(spec):
        return _examine_hub_files(_without_extras(list_by_pattern(spec), spec), options)
    path, sheet = binary_tables.split_sheet(tagged.text_of(user_path(spec)))
    if spec and os.path.lexists(path):
        files = _without_extras(list(_walk(path)), spec) if path.is_dir() else [local_file(path)]
    elif glob.has_magic(spec):
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)), key=lambda match: match.parts)  # noqa: PTH207
        found = (file for match in matches for file in (_walk(match) if match.is_dir() else [local_file(match)]))
        files = _without_extras(list({file.location: file for file in found}.values()), spec)
    elif is_data_set_name(spec):
        return _examine_hub_files(list_split(spec), options)
    else:
        raise UserError(f"{spec or repr(spec)}: no such file or folder. Check the path.")
    return [input for file in files for input in _examine(file, options, sheet)]


def describe_inputs(inputs: Iterable[Input]) -> list[str]:
    """A line for each group of inputs that are read the same way, so that a wrong guess is seen before a long run."""
    groups: dict[str, list[Input]] = {}
    for input in inputs:
        encoding = _ENCODING_NAMES.get(input.encoding or "", input.encoding)
        facts = input.format, encoding, input.compression, input.field and f"text in {input.field}"
        groups.setdefault(", ".join(filter(None, facts)), []).append(input)
    lines = []
    for how, members in list(groups.items())[:_MOST_LINES_DESCRIBED]:
        others = f" and {len(members) - 1:,} more" if len(members) > 1 else ""
        line = f"{members[0].name}{others} ({format_bytes(sum(member.size for member in members))}): {how}"
        # Names of files and columns are the user's text, and must not steer the terminal.
        lines.append(blank_unprintable(line))
    if len(groups) > _MOST_LINES_DESCRIBED:
        lines.append(f"... and {len(groups) - _MOST_LINES_DESCRIBED:,} more kinds of file")
    return lines


def local_file(path: Path) -> Input:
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
            yield local_file(entry)


def _without_extras(files: list[Input], spec: str) -> list[Input]:
    """Leave out READMEs, licences, scripts and the like, and log their names."""
    extras = {file.name for file in files if _NOT_DATA.fullmatch(Path(file.name).name)}
    if len(extras) == len(files) and not (files and glob.has_magic(spec)):
        only = (
            f", only {min(extras)} and the like. Name such a file itself to read it" if extras else ". Check the path"
        )
        raise UserError(f"{spec}: no data files were found{only}.")
    if len(extras) in (0, len(files)):
        return files
    more = f" and {len(extras) - 3:,} more" if len(extras) > 3 else ""
    logger.log(
        NOTICE,
        f"Not read, as they do not look like data: {', '.join(sorted(extras)[:3])}{more}. Name a file to read it.",
    )
    return [file for file in files if file.name not in extras]


def _examine(file: Input, options: ReadOptions, sheet: str | None = None) -> list[Input]:
    inputs = []
    for member in members_of(file):
        found = detect(member, options, sheet)
        if found and found[0].input.format != "workbook":
            inputs.append(with_fields(*found[0], options.field))
        else:
            inputs += _sheets_with_text(found, options)
    return inputs


def _sheets_with_text(sheets: list[Detected], options: ReadOptions) -> list[Input]:
    inputs, refusals = [], []
    for input, sample in sheets:
        sheet = input.layout.sheet
        named = replace(input, name=f"{input.name}:{sheet}", stamp=f"{input.stamp}#{sheet}")
        try:
            inputs.append(with_fields(named, sample if input.layout.columns else None, options.field))
        except UserError as error:
            refusals.append((named.name, error))
    if refusals and not inputs:
        raise refusals[0][1]
    if refusals:
        logger.log(
            NOTICE, blank_unprintable(f"Not read, as they lack the text: {', '.join(name for name, _ in refusals)}.")
        )
    return inputs


def members_of(file: Input) -> list[Input]:
    """The data files of a zip archive. Any other file stands for itself."""
    with open_location(file.location, file.size, head_only=True) as stream:
        if compression_of(stream.read(64)) != "zip":
            return [file]
    file = replace(file, archive_size=file.size)
    archive = open_archive(file)
    entries = [(_member_name(entry), index, entry) for index, entry in enumerate(archive.infolist())]
    if sum(entry.compress_size for _, _, entry in entries) > file.size:
        raise UserError(f"{file.name}: its members overlap, so it is damaged or a zip bomb. Leave it out.")
    members = [
        replace(file, name=f"{file.name}/{name}", size=entry.compress_size, stamp=f"{file.stamp}#{index}", member=index)
        for name, index, entry in sorted(entries, key=lambda item: (PurePosixPath(item[0]).parts, item[1]))
        if name and not name.endswith("/") and not is_clutter(name)
    ]
    return _without_extras(members, file.name)


def _member_name(entry: ZipInfo) -> str:
    """Chinese Windows writes names in GBK, and macOS in UTF-8, without saying so."""
    if not entry.flag_bits & 0x800:
        for encoding in ("utf-8", "gb18030"):
            try:
                return entry.filename.encode("cp437").decode(encoding)
            except UnicodeError:
                continue
    return entry.filename


def _examine_hub_files(files: list[Input], options: ReadOptions) -> list[Input]:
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
        if not (found := _examine(file, options)):
            continue
        inputs += found
        last = found[-1]
        # A table without rows shows no text column, and the others would be read as if they had none.
        is_typical = last.field is not None if last.format in ("parquet", "arrow") else last.format in ("jsonl", "wet")
        if last.member is None and is_typical:
            examples[kind] = last
    return inputs
