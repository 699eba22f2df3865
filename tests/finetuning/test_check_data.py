import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chinese_electra import UserError, check_data
from chinese_electra.cli.check_data import view
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary


@pytest.fixture(autouse=True, scope="module")
def empty_hub_cache(tmp_path_factory):
    """So that results are the same whether or not bert-base-chinese was ever fetched."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path_factory.mktemp("hub")))
        yield


def write(path, rows):
    lines = (row if isinstance(row, str) else json.dumps(row, ensure_ascii=False) for row in rows)
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def counts(report):
    return {found["check"]: found["count"] for found in report["findings"]}


def places(report, check):
    return [place["place"] for found in report["findings"] if found["check"] == check for place in found["places"]]


def test_what_was_understood_and_what_is_wrong(tmp_path):
    rows = [
        "酒店评论",
        "评论,标签",
        "干净,好评",
        "太吵,差评",
        "干净,好评",
        "太吵,好评",
        "很慢,差评",
        "还行,",
        "不错,好评。",
    ]
    (tmp_path / "a.csv").write_bytes("\r\n".join(rows).encode("gb18030"))
    dev = write(tmp_path / "b.csv", ["干净,好评", "很 慢！,差评", "一般,中评", "便宜,好评", "贵,差评", "凑合,中评"])
    report = check_data(tmp_path / "a.csv", dev=dev)
    assert (report["format"], report["encoding"], report["kind"]) == ("csv", "gb18030", "classification")
    assert report["columns"] == {"text": "评论", "pair": None, "label": "标签"}
    assert (report["rows"], report["rows_left_out"], report["labels"]) == (6, 1, {"好评": 3, "差评": 2, "好评。": 1})
    assert "酒店评论" in report["notes"][0]
    assert {check: places(report, check) for check in counts(report)} == {
        "left_out": ["line 8"],
        "rare_labels": ["line 9"],
        "similar_labels": ["line 3", "line 9"],
        "duplicates": ["line 5", "line 6"],
        "conflicts": ["line 6"],
    }
    found = {check: places(report["dev"], check) for check in counts(report["dev"])}
    assert found == {"leaks": ["line 1"], "near_leaks": ["line 2"], "unseen_labels": ["line 3"]}


@given(*[st.lists(st.tuples(st.text("甲乙丙", min_size=1, max_size=2), st.sampled_from("ab")), min_size=1)] * 2)
def test_repeats_agree_with_set_arithmetic(tmp_path_factory, train, dev):
    folder = tmp_path_factory.getbasetemp()
    paths = [
        write(folder / name, [{"text": text, "label": label} for text, label in rows])
        for name, rows in (("train.jsonl", train), ("dev.jsonl", dev))
    ]
    report, texts = check_data(paths[0], dev=paths[1]), {text for text, _ in train}
    assert counts(report).get("duplicates", 0) == len(train) - len(texts)
    assert counts(report).get("conflicts", 0) == len(set(train)) - len(texts)
    assert counts(report["dev"]).get("leaks", 0) == sum(text in texts for text, _ in dev)


@pytest.mark.parametrize(
    ("pattern", "labels", "count"),
    [
        ("【{1}】{0}", ["体育", "财经"], 12),
        ("{0} {1}", "01", 12),
        ("{0}，体育财经", ["体育", "财经"], None),
        ("{0}", "01", None),
    ],
)
def test_a_label_written_in_its_text_is_a_leak(tmp_path, pattern, labels, count):
    rows = [{"text": pattern.format(f"第{n}条", labels[n % 2]), "label": labels[n % 2]} for n in range(12)]
    assert counts(check_data(write(tmp_path / "a.jsonl", rows))).get("label_in_text") == count


def test_every_bad_span_is_listed_and_the_good_ones_are_counted(tmp_path):
    rows = [{"text": f"张三在京{n}", "label": [[0, 2, "PER"], [3, 9, "LOC"], [2, 1, "LOC"]]} for n in range(4)]
    rows += [{"text": "北京大学", "label": {"LOC": {"北京": [[0, 1], [2, 3]]}, "ORG": {"北京大学": [[0, 3]]}}}]
    report = check_data(write(tmp_path / "a.jsonl", [*rows, {"label": []}]))
    assert (report["kind"], report["rows"], report["labels"]) == ("ner", 5, {"PER": 4, "LOC": 1, "ORG": 1})
    assert places(report, "bad_spans") == [f"line {n}" for n in (1, 1, 2, 2, 3, 3, 4, 4, 5)]
    assert (places(report, "overlapping_entities"), places(report, "bad_rows")) == (["line 5"], ["line 6"])


def test_broken_tags_are_given_their_own_line(tmp_path):
    report = check_data(write(tmp_path / "a.txt", ["张 B-PER", "三 I-PER", "在 O", "京 I-PER"]))
    assert (report["format"], places(report, "broken_tags")) == ("conll", ["line 4"])


def test_answers_are_checked_and_rows_are_questions(tmp_path):
    def squad(name, *answers):
        questions = [{"id": f"q{n}", "question": f"{name}{n}", "answers": each} for n, each in enumerate(answers)]
        return write(tmp_path / name, [{"data": [{"paragraphs": [{"context": "北京就是北京", "qas": questions}]}]}])

    right, shifted = {"text": "北京", "answer_start": 4}, {"text": "北京", "answer_start": 3}
    train = squad("a", [right, shifted], [{"text": "南京", "answer_start": 0}], [{"text": "北京"}], [])
    report = check_data(train, dev=squad("b", [right]))
    assert (report["kind"], report["rows"], report["labels"]) == ("mrc", 3, {})
    assert counts(report) == {"bad_spans": 1, "absent_answers": 1, "missing_offsets": 1, "left_out": 1}
    assert places(report, "bad_spans") == ["item 1 of the JSON at line 1, id 'q0'"]
    assert counts(report["dev"]) == {"shared_passages": 1}


def test_a_choice_that_is_not_offered_is_a_bad_row(tmp_path):
    rows = [{"question": "谁", "choices": ["张三", "李四"], "answer": answer} for answer in ("张三", "王五", "B")]
    report = check_data(write(tmp_path / "a.jsonl", rows))
    assert (report["kind"], report["labels"]) == ("choice", {"A": 1, "B": 1})
    assert counts(report) == {"bad_rows": 1, "conflicts": 1, "duplicates": 1}


LONG = [{"text": text, "label": "a"} for text in ("好" * 14, "好 " * 15, "好" * 12 + "abc", "好😀好a😀淦")]


def test_without_a_vocabulary_characters_are_counted(tmp_path):
    report = check_data(write(tmp_path / "a.jsonl", LONG), max_length=16)
    assert places(report, "truncated") == ["line 2", "line 3"]
    assert (report["tokens"]["tokenizer"], report["tokens"]["unknown_rate"]) == ("characters", None)


@pytest.mark.parametrize("source", ["cache", "model"])
def test_a_vocabulary_gives_tokens_and_unknown_characters(tmp_path, monkeypatch, source):
    repository = tmp_path / "models--google-bert--bert-base-chinese"
    model = repository / "snapshots" / "0abc"
    Vocabulary((*SPECIAL_TOKENS, "好", "abc", *"abcdefg")).save(model)
    if source == "cache":
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("0abc")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        options = {"max_length": 16}
    else:
        write(model / "config.json", [{"model_type": "bert", "max_position_embeddings": 16}])
        options = {"model": model}
    report = check_data(write(tmp_path / "a.jsonl", LONG), **options)
    assert places(report, "truncated") == ["line 2"]
    total = 14 + 15 + 13 + 5
    assert report["tokens"]["unknown_rate"] == 3 / total
    assert report["tokens"]["unknown"] == [
        {"text": "😀", "count": 2, "rate": 2 / total},
        {"text": "淦", "count": 1, "rate": 1 / total},
    ]


def test_users_text_cannot_steer_the_terminal(tmp_path):
    rows = [{"text": "\x1b[2J好", "\x1b[1m": label} for label in ("\x1b[31m", "\x07")]
    shown = "".join(view(check_data(write(tmp_path / "a.jsonl", rows), label_column="2")))
    assert shown.isprintable() and r"\x1b[2J好" in shown


def test_a_file_without_one_good_row_is_unreadable(tmp_path):
    with pytest.raises(UserError, match=r"line 1: .*several labels"):
        check_data(write(tmp_path / "a.jsonl", [{"text": "好", "label": ["a", "b"]}]), kind="classification")


@pytest.mark.slow
def test_the_command_exits_0_on_findings_and_2_on_an_unreadable_file(tmp_path, run_cli):
    path = write(tmp_path / "a.csv", ["text,label", "好,1", "好,0"])
    command = [sys.executable, "-X", "importtime", "-m", "chinese_electra", "check-data", path, "--json"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert counts(json.loads(result.stdout))["conflicts"] == 1
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "tokenizers" in imported and imported.isdisjoint({"torch", "transformers", "pandas"})
    assert "no such file" in run_cli("check-data", tmp_path / "absent.csv", expect=2).stderr


# The counts are those of SOURCES.md beside the data, which were made without this project.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "dev", "rows", "in_file", "in_dev"),
    [
        ("chnsenticorp/train.tsv", "chnsenticorp/dev.tsv", 9600, {"duplicates": 1351, "conflicts": 24}, {"leaks": 338}),
        ("tnews/train.json", "tnews/dev.json", 53360, {"duplicates": 3634, "conflicts": 547}, {"leaks": 1099}),
        ("cmrc2018/squad-style-data/cmrc2018_dev.json", None, 3219, {"bad_spans": 7, "absent_answers": 193}, {}),
        ("cluener/train.json", None, 10748, {"overlapping_entities": 1, "bad_spans": None}, {}),
        ("ocnli/dev.json", None, 2950, {"left_out": 50, "label_in_text": None}, {}),
        ("xnli_zh/dev.tsv", None, 2490, {"conflicts": 1}, {}),
        (
            "weibo_ner/weiboNER_2nd_conll.train",
            "weibo_ner/weiboNER_2nd_conll.test",
            1350,
            {"broken_tags": 10},
            {"broken_tags": 4, "leaks": 40},
        ),
    ],
    ids=lambda value: value.partition("/")[0] if isinstance(value, str) else "",
)
def test_the_known_quirks_of_public_data_are_found(shared_data, file, dev, rows, in_file, in_dev):
    report = check_data(shared_data / f"tasks/{file}.gz", dev=dev and shared_data / f"tasks/{dev}.gz")
    assert report["rows"] == rows
    assert {check: counts(report).get(check) for check in in_file} == in_file
    assert {check: counts(report["dev"]).get(check) for check in in_dev} == in_dev
