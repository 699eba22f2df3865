import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from chinese_electra.common.errors import UserError
from chinese_electra.corpus.cleaning import Cleaner, CleaningSettings, build_overlap_index, evaluation_sets
from chinese_electra.corpus.cleaning.overlap import named_sets
from chinese_electra.readers.records import Document, DropLog

PASSAGE = "这座灯塔建于1903年，守塔人每天黄昏爬上一百二十级台阶，点亮那盏从远方运来的煤油灯。"
HEADLINE = "小镇面包店连续十年只卖一种面包"
BEFORE = "清晨的菜市场已经很热闹，卖豆腐的老人等着第一位客人。"
AFTER = "河对岸新修了一条步道，傍晚常有人带着孩子去看水鸟。"


def cleaner_for(tmp_path, *benchmarks):
    settings = CleaningSettings(benchmarks=tuple(map(str, benchmarks)))
    build_overlap_index(named_sets(settings), tmp_path / "index")
    return Cleaner(settings, tmp_path / "index")


def clean(cleaner, *texts):
    drops, trims = DropLog(), DropLog()
    kept = cleaner.clean([Document(text, "", 1) for text in texts], drops, trims)
    return [document.text for document in kept], dict(drops.documents), dict(trims.documents)


@pytest.fixture
def cleaner(tmp_path):
    (tmp_path / "dev.txt").write_text(f"{PASSAGE}\n{HEADLINE}\n老人等着第一位客人\n", encoding="utf-8")
    return cleaner_for(tmp_path, tmp_path / "dev.txt")


@pytest.mark.parametrize(
    "copy",
    [
        PASSAGE,
        HEADLINE + "。",
        "這座燈塔建於１９０３年 守塔人每天黃昏爬上一百二十級臺階 點亮那盞從遠方運來的煤油燈！",
        "据说" + PASSAGE[12:],
        PASSAGE.replace("，", "。"),
    ],
)
def test_only_the_shared_sentences_are_cut(cleaner, copy):
    assert clean(cleaner, BEFORE + copy + AFTER) == ([BEFORE + AFTER], {}, {"benchmark_overlap": 1})


def test_a_copy_is_dropped_and_its_neighbours_are_not(cleaner):
    texts = [BEFORE, PASSAGE, HEADLINE, f"{PASSAGE}\n{AFTER}"]
    assert clean(cleaner, *texts) == ([BEFORE, AFTER], {"benchmark_overlap": 2}, {"benchmark_overlap": 1})


def test_a_shared_phrase_is_no_overlap(cleaner):
    texts = [BEFORE, PASSAGE[:22], PASSAGE[22:], HEADLINE[:9]]
    assert clean(cleaner, *texts) == (texts, {}, {})


def test_a_short_text_counts_where_it_is_a_whole_line_or_sentence(tmp_path):
    texts = ["會員怎麼續費", "退不了？为什么呀", "ThinkPad X1 Carbon Gen 9 好吗", "五个字不算"]
    (tmp_path / "dev.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    cleaner = cleaner_for(tmp_path, tmp_path / "dev.jsonl")
    for copy in ["会员怎么续费？", "会员，怎么续费\n", "退不了！为什么呀？", "thinkpad x1 carbon gen9好吗。"]:
        kept, _, trims = clean(cleaner, BEFORE + copy + AFTER)
        assert (kept[0].replace("\n", ""), trims) == (BEFORE + AFTER, {"benchmark_overlap": 1})
    others = ["请问会员怎么续费？", "会员怎么续费才划算", "五个字不算", "退不了", "为什么呀"]
    assert clean(cleaner, "会员怎么续费", *others) == (others, {"benchmark_overlap": 1}, {})


LAYOUTS = {
    "dev.json": json.dumps(
        {"data": [{"paragraphs": [{"context": PASSAGE, "answers": [{"text": AFTER[:20]}]}]}]}, indent=1
    ),
    "dev.jsonl": f'{{"sentence": "别的话"}}\n{json.dumps({"tokens": list(PASSAGE)})}\n',
    "test.tsv": f"label\ttext_a\n1\t{PASSAGE}\n",
    "test.csv": f'label,text\n1,"{PASSAGE.replace("，", ",")}"\n',
    "dev.char.bmes": "".join(f"{character} O\n" for character in PASSAGE),
    "weibo.dev": "".join(f"{character}{place % 12}\tB-PER.NAM\n" for place, character in enumerate(PASSAGE)),
    "ud-dev.conllu": "".join(f"{place}\t{character}\t_\tX\t_\n" for place, character in enumerate(PASSAGE)),
    "validation/part-0.txt": PASSAGE,
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_evaluation_files_are_read_however_saved_and_training_files_are_not(tmp_path, name, encoding):
    path = tmp_path / "tasks" / "task" / f"{name}.gz"
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(LAYOUTS[name].replace("\n", "\r\n").encode(encoding)))
    (tmp_path / "tasks" / "task" / "train.txt").write_text(BEFORE, encoding="utf-8")
    assert clean(cleaner_for(tmp_path, tmp_path / "tasks"), BEFORE, PASSAGE, AFTER)[0] == [BEFORE, AFTER]


def test_parquet(tmp_path):
    pq.write_table(pa.table({"context": [PASSAGE]}), tmp_path / "validation-00000.parquet")
    assert clean(cleaner_for(tmp_path, tmp_path), BEFORE, PASSAGE)[0] == [BEFORE]


def test_an_index_of_nothing_removes_nothing(tmp_path):
    (tmp_path / "dev.txt").write_text("English only\n")
    assert clean(cleaner_for(tmp_path, tmp_path), PASSAGE, "好的")[0] == [PASSAGE, "好的"]


def test_every_task_in_sight_is_kept_out_and_benchmarks_adds_to_them(tmp_path, monkeypatch):
    for name in ("data/a/dev.txt", "data/latest.txt", "cache/tasks/b/test.txt", "own.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "data" / "loop").symlink_to(tmp_path / "data")
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("CHINESE_ELECTRA_CACHE", str(tmp_path / "cache"))

    def names(setting):
        settings = CleaningSettings(remove_benchmark_overlap=setting, benchmarks=(str(tmp_path / "own.txt"),))
        return [each.name for each in evaluation_sets(settings)]

    built_in = ["ner/dev", "ner/test", "sentiment/dev", "sentiment/test"]
    assert names(True) == [*built_in, "a/dev.txt", "b/test.txt", "own.txt"]
    assert names("built-in") == [*built_in, "own.txt"]
    assert names(False) == []


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match="is no file or folder"):
        cleaner_for(tmp_path, tmp_path / "absent")
    with pytest.raises(UserError, match="has dev, test or validation in its name"):
        cleaner_for(tmp_path, tmp_path)
    for content, message in [
        ('{"a": 1}\n{"a": ', "line 2: not valid JSON"),
        ("[" * 100_000, "line 1: the JSON is nested"),
    ]:
        (tmp_path / "dev.json").write_text(content)
        with pytest.raises(UserError, match=f"dev.json, {message}"):
            cleaner_for(tmp_path, tmp_path)
    assert not (tmp_path / "index").exists()
    with pytest.raises(UserError, match="no usable index"):
        Cleaner(CleaningSettings(), tmp_path / "dev.json")


def test_real_evaluation_text_is_removed(tmp_path, shared_data):
    tasks = shared_data / "tasks"

    def read(name):
        return gzip.decompress((tasks / name).read_bytes()).decode()

    articles = json.loads(read("drcd/DRCD_test.json.gz"))["data"]
    texts = [article["paragraphs"][0]["context"] for article in articles]
    texts += [row.split("\t")[1] for row in read("chnsenticorp/dev.tsv.gz").split("\n")[1:200]]
    texts += [json.loads(row)["sentence"] for row in read("tnews/dev.json.gz").split("\n")[:200]]
    texts += [
        "".join(row[:1] for row in rows.split("\n")) for rows in read("msra_ner/msra_test_bio.txt.gz").split("\n\n")
    ]
    texts = [text for text in texts if sum("一" <= character <= "鿿" for character in text) >= 16]
    cleaner = cleaner_for(tmp_path, *(tasks / task for task in ["drcd", "chnsenticorp", "tnews", "msra_ner"]))
    kept = clean(cleaner, *texts)[0]
    assert len(texts) > 1000
    assert sum(map(len, kept)) < 0.005 * sum(map(len, texts))
