"""The real samples, against their published counts and against stock parsers."""

import csv
import json
import re

import pytest
from saving import dropped_at, read, texts
from warcio.archiveiterator import ArchiveIterator

from chinese_electra.readers import ReadOptions, find_inputs

SAMPLES = {
    "brightmart_baike_qa.jsonl": ("jsonl", "utf-8", "title,desc,answer", 1),
    "brightmart_news2016zh.jsonl": ("jsonl", "utf-8", "title,desc,content", 1),
    "brightmart_webtext2019zh.jsonl": ("jsonl", "utf-8", "title,desc,content", 1),
    "brightmart_wiki2019zh.jsonl": ("jsonl", "utf-8", "text", 10),
    "cluecorpus_document_per_line.txt": ("lines", "utf-8", None, 112),
    "cluecorpus_sentence_per_line.txt": ("blank-lines", "utf-8", None, 248),
    "commoncrawl.warc.wet": ("wet", "utf-8", None, 19),
    "mediawiki_dump.xml": ("mediawiki", "utf-8", None, 1),
    "mnbvc_parallel_record.json": ("json", "utf-8", "段落.zh_text", 1),
    # One page, but nothing tells its seven paragraphs from seven documents with blank lines between.
    "plain_big5.txt": ("blank-lines", "cp950", None, 7),
    "plain_gb18030.txt": ("article", "gb18030", None, 1),
    "plain_gbk.txt": ("article", "gb18030", None, 1),
    "plain_gbk_damaged.txt": ("article", "gb18030", None, 1),
    "reviews.csv": ("csv", "utf-8", "review", 1942),
    "reviews_bom.csv": ("csv", "utf-8", "reviewbody", 100),
    "sogou_news_gbk.dat": ("sogou", "gb18030", None, 200),
    "sogou_news_utf8.dat": ("sogou", "utf-8", None, 57),
    "wikiextractor_doc.txt": ("wikiextractor", "utf-8", None, 10),
    "wikiextractor_json.jsonl": ("jsonl", "utf-8", "text", 41),
    "wudao_array.json": ("json", "utf-8", "title,content", 1),
    "wudao_records.json": ("json", "utf-8", "title,content", 21),
}


def squeezed(documents):
    return ["".join(text.split()) for text in documents]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_reads_right_with_no_flags_and_no_name(shared_data, save, name):
    path = save((shared_data / "formats" / name).read_bytes())
    options = {"encoding": "gbk"} if "damaged" in name else {}  # its bad byte is among those that chardet is shown
    (input,) = find_inputs(str(path), ReadOptions(**options))
    documents, drops = read(path, **options)
    assert (input.format, input.encoding, input.field, len(documents)) == SAMPLES[name]
    assert dropped_at(drops) == ({"bad_encoding": [24]} if "damaged" in name else {})
    assert not any(re.search(r"</?(doc|content|url|ref|page)\b|WARC-", document.text) for document in documents)
    assert read(path, piece_bytes=1000, **options) == (documents, drops)


def test_texts_equal_those_of_stock_parsers(shared_data):
    folder = shared_data / "formats"
    with (folder / "commoncrawl.warc.wet").open("rb") as file:
        pages = [page.content_stream().read().decode() for page in ArchiveIterator(file) if page.rec_type != "warcinfo"]
    with (folder / "reviews_bom.csv").open(encoding="utf-8-sig", newline="") as file:
        reviews = [row["reviewbody"] for row in csv.DictReader(file)]
    records = json.loads((folder / "wudao_records.json").read_bytes())["RECORDS"]
    assert squeezed(texts(folder / "commoncrawl.warc.wet")) == squeezed(page.replace("\ufeff", "") for page in pages)
    assert squeezed(texts(folder / "reviews_bom.csv")) == squeezed(reviews)
    assert squeezed(texts(folder / "wudao_records.json")) == squeezed(record["content"] for record in records)


def test_a_dump_gives_the_prose_that_wikiextractor_found_in_the_same_article(shared_data):
    (ours,) = texts(shared_data / "formats" / "mediawiki_dump.xml")
    clauses = re.findall("[\u4e00-\u9fff]{6,}", texts(shared_data / "formats" / "wikiextractor_doc.txt")[0])
    assert sum(clause in ours for clause in clauses) > 0.95 * len(clauses)  # the revisions differ
    assert not re.search(r"\[\[|\]\]|\{\{|\}\}|''|==|&\w+;|thumb|Category", ours)
