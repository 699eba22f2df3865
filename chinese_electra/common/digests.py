"""Checksums of files, and short keys for plain values."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_digest(value: object, *, sort_keys: bool = True) -> str:
    """Stored folders are named and matched by these, so the encoding must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=sort_keys).encode()).hexdigest()[:16]


def short_digest_of_list(items: Iterable[object]) -> str:
    """`short_digest` of the list, with keys unsorted, for one that is too large to write out whole."""
    digest = hashlib.sha256(b"[")
    for index, item in enumerate(items):
        digest.update(f"{', ' if index else ''}{json.dumps(item)}".encode())
    digest.update(b"]")
    return digest.hexdigest()[:16]
