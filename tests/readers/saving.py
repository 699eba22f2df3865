"""Write documents in each format, with stock libraries where there is one, and read them back."""

import csv
import io
import json
from unittest import mock
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq
from warcio.warcwriter import WARCWriter

from chinese_electra.corpus.cleaning.personal_data import mask_personal_data
from chinese_electra.readers import Piece, ReadOptions, find_inputs, read_piece, split_input
from chinese_electra.readers.records import DropLog

# In Big5 the second bytes of 功, 許 and 蓋 are backslashes.
DOCUMENTS = [
    f'第{number}篇：今天的天氣很好，許先生去做功課。\n他說 "蓋房子", 不是 {{a}} & [b] 的事\\{number}'
    for number in range(12)
]


def read(spec, piece_bytes=1 << 40, **options):
    drops = DropLog()
    inputs = find_inputs(str(spec), ReadOptions(**options))
    pieces = [piece for input in inputs for piece in split_input(input, piece_bytes)]
    return [document for piece in pieces for document in read_piece(piece, drops, mask_personal_data)], drops


def texts(spec, **options):
    documents, drops = read(spec, **options)
    assert not drops.documents
    return [document.text for document in documents]


def texts_of_inputs(inputs):
    return [document.text for input in inputs for document in read_piece(Piece(input, input.size), DropLog(), str)]


def without_waiting(function, *arguments):
    """The result, and the seconds that each sleep would have taken."""
    with mock.patch("time.sleep") as sleep:
        return function(*arguments), [call.args[0] for call in sleep.call_args_list]


def dropped_at(drops):
    return {reason: [sample.line for sample in samples] for reason, samples in drops.samples.items()}


def _records(documents):
    return [{"id": number, "content": text} for number, text in enumerate(documents)]


def _json(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def _table(documents, delimiter):
    out = io.StringIO()
    rows = [("id", "text", "stars"), *((number, text, 5) for number, text in enumerate(documents))]
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return out.getvalue()


def _wet(documents):
    out = io.BytesIO()
    writer = WARCWriter(out, gzip=False)
    for number, text in enumerate(documents):
        headers = {"WARC-Record-ID": f"<urn:uuid:{number}>", "WARC-Date": "2026-01-01T00:00:00Z"}
        payload = io.BytesIO(text.encode())
        writer.write_record(
            writer.create_warc_record("http://example.com/", "conversion", payload, warc_headers_dict=headers)
        )
    return out.getvalue().decode().replace("\r\n", "\n")


def _mediawiki(documents):
    pages = (
        f"  <page>\n    <title>{escape(title)}</title>\n    <ns>0</ns>\n"
        f'    <revision>\n      <text xml:space="preserve">{escape(body)}</text>\n    </revision>\n  </page>\n'
        for title, _, body in (text.partition("\n") for text in documents)
    )
    return f"<mediawiki>\n  <siteinfo><sitename>Wikipedia</sitename></siteinfo>\n{''.join(pages)}</mediawiki>\n"


AS_TEXT = {
    "blank-lines": lambda documents: "\n\n".join(documents) + "\n",
    "jsonl": lambda documents: "".join(_json(record) + "\n" for record in _records(documents)),
    "jsonl/escaped": lambda documents: "".join(json.dumps({"text": text}) + "\n" for text in documents),
    "jsonl/mnbvc": lambda documents: "".join(
        _json({"文件名": "一.txt", "段落": [{"md5": 1, "內容": line} for line in text.split("\n")]}) + "\n"
        for text in documents
    ),
    "json": lambda documents: _json(_records(documents)),
    "json/indented": lambda documents: _json(_records(documents), indent=2),
    "json/strings": lambda documents: _json(documents, indent=0),
    "json/wrapped": lambda documents: _json({"version": "[1]", "RECORDS": _records(documents), "n": [1]}, indent=1),
    "json/wrapped-on-one-line": lambda documents: _json({"data": {"items": _records(documents)}}),
    "json/by-id": lambda documents: _json({f"k{record['id']}": record for record in _records(documents)}),
    "json/concatenated": lambda documents: "\n".join(_json(record, indent=2) for record in _records(documents)),
    "csv": lambda documents: _table(documents, ","),
    "csv/semicolons": lambda documents: _table(documents, ";"),
    "tsv": lambda documents: _table(documents, "\t"),
    "wikiextractor": lambda documents: "".join(
        f'<doc id="1" url="u" title="t">\n{escape(text)}\n\n</doc>\n' for text in documents
    ),
    "sogou": lambda documents: "".join(
        f"<doc>\n<url>u?a&b</url>\n<contenttitle></contenttitle>\n<content>{escape(text)}</content>\n</doc>\n"
        for text in documents
    ),
    "mediawiki": _mediawiki,
    "wet": _wet,
}


def as_columnar(kind, table, rows=5):
    out = io.BytesIO()
    if kind == "parquet":
        pq.write_table(table, out, row_group_size=rows)
    else:
        with (pa.ipc.new_file if kind == "arrow" else pa.ipc.new_stream)(out, table.schema) as writer:
            writer.write_table(table, max_chunksize=rows)
    return out.getvalue()
