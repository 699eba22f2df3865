"""The record of which evaluation sets were removed from a corpus. It follows a model from its run to its scores.

It maps a key to a display name. A file's key is a checksum of its content, so the record holds no text and no path,
and stops matching if the data changes.
"""

import hashlib
import zipfile
from pathlib import Path

from chinese_electra.readers.opening import open_binary, open_stored

Clearance = dict[str, str]

_KEY_LENGTH = 16


def file_key(path: Path) -> str:
    """The same however the file is named or compressed. A zip, which may be a workbook, counts as it is stored."""
    checksum = hashlib.sha256()
    with (open_stored if zipfile.is_zipfile(path) else open_binary)(path) as stream:
        while block := stream.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()[:_KEY_LENGTH]


def built_in_key(task: str, split: str) -> str:
    return f"{task}/{split}"
