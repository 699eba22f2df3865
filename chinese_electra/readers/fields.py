"""Choose the fields of a record that hold its text, and join them into a document."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import BODY_NAMES, fold, is_named
from chinese_electra.readers.encodings import MARK_BAD_BYTES, find_bad_character
from chinese_electra.readers.inputs import Input, KeyPath, Layout
from chinese_electra.readers.records import SAMPLE_CHARACTERS, Skipped

_LEAD_NAMES = ("title", "headline", "标题", "標題", "question", "问", "问题", "desc")
"""What comes before the body, in this order."""
MAX_FIELD_DEPTH = 8
_MAX_UNNAMED_FIELDS = 8
_LEAST_PROSE = 10
_RECORDS_WEIGHED = 100
_LETTER = re.compile(r"[^\W\d_]")
_HAN = re.compile("[\u3400-\u9fff]+")


def field_label(paths: Sequence[KeyPath]) -> str | None:
    return ",".join(".".join(path) for path in paths) or None


def texts_by_path(records: Sequence[Any]) -> dict[KeyPath, list[str]]:
    found: dict[KeyPath, list[str]] = {}
    for record in records:
        for path, text in _leaves(record, (), MAX_FIELD_DEPTH):
            found.setdefault(path, []).append(text)
    return found


def _leaves(value: Any, path: KeyPath, depth: int) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, bytes):
        yield path, value[:1000].decode("utf-8", "ignore")
    elif value is None:
        yield path, ""
    elif depth and isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*path, key), depth - 1)
    elif depth and isinstance(value, list):
        for item in value[:50]:
            yield from _leaves(item, path, depth - 1)


def prose_weight(texts: Sequence[str]) -> float:
    """How much prose a field holds: mainly its Han characters, as URLs are long too. Repeated values count once."""
    joined = "".join(text[:500] for text in set(texts))
    return sum(map(len, _HAN.findall(joined))) + len(joined) / 1000


def with_fields(input: Input, records: list[Any] | None, override: str | None) -> Input:
    """Choose the fields to read, judging by a file's first records."""
    if records is None:
        return input
    columns = input.layout.columns if input.format in ("csv", "tsv", "workbook") else ()
    if override is None:
        paths = _choose_paths(records[:_RECORDS_WEIGHED], input.name)
    else:
        paths = _resolve(override, list(texts_by_path([dict.fromkeys(columns), *records])), columns, input.name)
    layout = replace(input.layout, text_paths=paths, chosen_by_user=override is not None)
    return replace(input, field=field_label(paths), layout=layout)


def _choose_paths(records: Sequence[Any], name: str) -> tuple[KeyPath, ...]:
    texts = texts_by_path(records)
    weights = {path: prose_weight(values) for path, values in texts.items()}
    if not records or (weights and max(weights, key=weights.__getitem__) == ()):
        return ()
    if named := _named_paths(weights):
        return named
    weights = {path: weight for path, weight in weights.items() if _LETTER.search("".join(texts[path]))}
    heaviest = max(weights.values(), default=0)
    if not heaviest:
        raise UserError(
            f"{name}: no field of its first records holds text. Name one with --text-field, or leave it out."
        )
    paths = tuple(
        path for path, weight in weights.items() if path and (weight >= heaviest / 4 or _is_main(path, weight))
    )
    if len(paths) > _MAX_UNNAMED_FIELDS:
        raise UserError(
            f"{name}: {len(paths)} fields hold text ({field_label(paths[:3])}, ...). Choose with --text-field; "
            "or, if those are the documents, save a record for each."
        )
    return paths


def _named_paths(weights: dict[KeyPath, float]) -> tuple[KeyPath, ...]:
    """The fields to read where they have customary names."""
    bodies = [path for path in weights if path and is_named(path[-1], BODY_NAMES)]
    if not bodies:
        return ()
    # By convention a top-level `text` is the finished document, title included.
    finished = next((path for path in bodies if len(path) == 1 and fold(path[0]) == "text"), None)
    body = max(bodies, key=weights.__getitem__)
    if finished and weights[finished] >= weights[body] / 4:
        body = finished
    siblings = {fold(path[0]): path for path in weights if len(path) == 1}
    leads = () if body == finished else tuple(siblings[lead] for lead in _LEAD_NAMES if lead in siblings)
    # A `comment` column of a few words must not win over a much longer field with an unknown name.
    others = max((weight for path, weight in weights.items() if path not in leads), default=0)
    if body != finished and others > 20 and weights[body] < others / 10:
        return ()
    # Comments or answers may outweigh the text that they are about, and both are prose.
    beside = [
        path
        for path in bodies
        if len(path) <= len(body) and (_is_main(path, weights[path]) or weights[path] >= max(weights[body] / 4, 1))
    ]
    return (body,) if body == finished else (*leads, *(beside if body in beside else [body]))


def _is_main(path: KeyPath, weight: float) -> bool:
    """Whether a field is named as the document itself, and holds more than a label would."""
    return weight >= _LEAST_PROSE and is_named(path[-1], BODY_NAMES[:1])


def _resolve(override: str, known: list[KeyPath], columns: Sequence[str], name: str) -> tuple[KeyPath, ...]:
    labels = {".".join(path): path for path in known if path}
    if not known:
        return tuple(tuple(label.strip().split(".")) for label in override.split(","))
    relaxed = {fold(label): path for label, path in labels.items()}
    paths = []
    for label in [override] if override in labels else override.replace("[]", "").split(","):
        path = labels.get(label) or relaxed.get(fold(label))
        if path is None and label.isdecimal() and 1 <= int(label) <= len(columns):
            path = (columns[int(label) - 1],)
        if path is None:
            found = ", ".join(list(labels)[:30]) or "none, as each record is a bare text"
            raise UserError(
                f"{name}: its first records have no text field '{label}'. Found: {found}. Fix --text-field."
            )
        paths.append(path)
    return tuple(paths)


def record_text(record: Any, layout: Layout) -> str | Skipped:
    paths = layout.text_paths
    if isinstance(record, dict):
        paths = paths or ((("text",),) if "text" in record else ())
        if len(paths) == 1 and isinstance(text := record.get(paths[0][0]), str) and text:
            return text
        if not layout.chosen_by_user and (not paths or paths[-1][0] not in record):
            # Files of different sets get concatenated.
            weights = {path: prose_weight(texts) for path, texts in texts_by_path([record]).items()}
            paths = _named_paths(weights) or paths
    elif isinstance(record, str | list) and not paths:
        paths = ((),)
    text = join_parts([_follow(record, path, MAX_FIELD_DEPTH) for path in paths])
    return text or Skipped("no_text", _excerpt(record))


def join_parts(parts: Sequence[str]) -> str:
    """Leave out a title or summary that only repeats the start of what follows."""
    text = ""
    for part in reversed(parts):
        part = part.strip()
        if not text.startswith(part):
            text = f"{part}\n{text}" if text else part
    return text


def _follow(value: Any, path: KeyPath, depth: int) -> str:
    if isinstance(value, list):
        return "\n".join([_follow(item, path, depth - 1) for item in value]) if depth else ""
    if path:
        if not isinstance(value, dict):
            return ""
        if path[0] in value:
            return _follow(value[path[0]], path[1:], depth)
        # If a key has an undecodable byte, return it, so that the record is counted as bad_encoding.
        return next((key for key in value if find_bad_character(key) >= 0), "")
    if isinstance(value, bytes):
        return value.decode("utf-8", MARK_BAD_BYTES)
    if isinstance(value, int | float) and not isinstance(value, bool) and value == value:  # pandas saves NaN for none
        return str(value)
    return value if isinstance(value, str) else ""


def _excerpt(record: Any) -> str:
    try:
        return repr(record)[:SAMPLE_CHARACTERS]
    except RecursionError:
        return ""
