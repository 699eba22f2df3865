"""Run the parser of a piece's format."""

from collections.abc import Callable

from chinese_electra.readers.formats import (
    brat,
    columnar,
    conll,
    fasttext,
    json_records,
    markup,
    plain,
    tables,
    wet,
    word_tags,
    workbooks,
)
from chinese_electra.readers.formats.framing import Parsed
from chinese_electra.readers.inputs import Piece

_PARSERS: dict[str, Callable[[Piece], Parsed]] = {
    "empty": lambda _: iter(()),
    "lines": plain.parse_lines,
    "blank-lines": plain.parse_blank_lines,
    "article": plain.parse_article,
    "jsonl": json_records.parse_jsonl,
    "json": json_records.parse_json,
    "csv": tables.parse_table,
    "tsv": tables.parse_table,
    "workbook": workbooks.parse_sheet,
    "parquet": columnar.parse_columnar,
    "arrow": columnar.parse_columnar,
    "conll": conll.parse_conll,
    "word-tags": word_tags.parse_word_tags,
    "fasttext": fasttext.parse_fasttext,
    "brat": brat.parse_brat,
    "wikiextractor": markup.parse_wikiextractor,
    "sogou": markup.parse_sogou,
    "mediawiki": markup.parse_mediawiki,
    "wet": wet.parse_wet,
}


def parse(piece: Piece) -> Parsed:
    return _PARSERS[piece.input.format](piece)
