"""Take the text out of a benchmark's evaluation file, without knowing its task."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.readers.files import open_binary, read_text

# Names, dates and stock phrases: they occur in any text and give nothing away by themselves.
_SKIPPED_FIELDS = re.compile(r"answers?|choices?|options?|keywords?|label.*|target|id", re.IGNORECASE)
_TAGGED_TOKEN = re.compile(r"(\S+?)\d*[ \t](?:.*[ \t])?(?:O|[BIMES]-\S+)")
_NUMBERED_TOKEN = re.compile(r"[\d.-]+\t([^\t]+)\t[^\t]*\t[^\t]*\t.*")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')
_SPACE = re.compile(r"\s*")


def evaluation_texts(path: Path) -> Iterator[str]:
    """The strings of a JSON, JSON Lines or Parquet file, the sentences of a CoNLL file, or else cells and lines."""
    with open_binary(path) as stream:
        if stream.read(4) == b"PAR1":
            yield from _strings(_parquet_rows(path, b"PAR1" + stream.read()))
            return
    text = read_text(path)
    if _JSON_START.match(text):
        yield from _strings(_json_values(path, text))
        return
    lines = [line.strip() for line in text.split("\n")]
    sample = [line for line in lines[:1000] if line and not line.startswith("#")]
    for token in (_NUMBERED_TOKEN, _TAGGED_TOKEN):
        matches = [match for line in sample if (match := token.fullmatch(line)) and len(match[1]) <= 8]
        if len(matches) > 0.9 * len(sample):
            yield from _sentences(lines, token)
            return
    yield from _cells(lines)


def _parquet_rows(path: Path, content: bytes) -> list[object]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return pq.read_table(pa.BufferReader(content)).to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a whole Parquet file ({error}). Download it again.") from error


def _json_values(path: Path, text: str) -> list[object]:
    decoder, values = json.JSONDecoder(strict=False), []
    position = len(text) - len(text.lstrip())
    while position < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from error
        except (RecursionError, ValueError) as error:
            line = text.count("\n", 0, position) + 1
            raise UserError(f"{path}, line {line}: JSON too deep, or a number too long. Correct it.") from error
        values.append(value)
        position = _SPACE.match(text, position).end()  # type: ignore[union-attr]
    return values


def _strings(values: list[object]) -> Iterator[str]:
    while values:
        value = values.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            values += [item for name, item in value.items() if not _SKIPPED_FIELDS.fullmatch(name)]
        elif isinstance(value, list):
            # Tokens, or the turns of a dialogue, are one text.
            if all(isinstance(item, str) for item in value):
                yield "".join(value)
            else:
                values += value


def _sentences(lines: list[str], token: re.Pattern[str]) -> Iterator[str]:
    words: list[str] = []
    for line in [*lines, ""]:
        if not line:
            yield "".join(words)
            words = []
        elif match := token.fullmatch(line):
            words.append(match[1])


def _cells(lines: list[str]) -> Iterator[str]:
    """Commas and semicolons part cells only under a header of plain names; elsewhere they are punctuation."""
    header = next(filter(None, lines), "")
    separator = next((mark for mark in ",;" if re.fullmatch(rf'[\w "]*({mark}[\w "]*)+', header)), None)
    if separator is None or "\t" in header:
        for line in lines:
            yield from line.split("\t")
        return
    cell = re.compile(rf'"(?:[^"]|"")*+"|[^{separator}\n]+')
    yield from cell.findall("\n".join(lines))
