"""The shipped YAML files against the real data, and what a YAML file can say."""

import gzip
import hashlib
import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from chinese_electra import UserError, list_tasks
from chinese_electra.common.paths import shipped_files
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.records import Record
from chinese_electra.tasks.catalog import load_task, missing_data
from chinese_electra.tasks.kinds import find_kind
from chinese_electra.tasks.task_data import _reshape
from chinese_electra.tasks.task_file import TaskFile

SHIPPED = list(shipped_files("benchmarks/tasks"))
# Counted apart from this project's readers: rows of each split, and labels in train.
COUNTS = {
    "afqmc": ([34334, 4316], 2),
    "c3": ([6013 + 5856, 1991 + 1825, 2002 + 1890], None),
    "chnsenticorp": ([9600, 1200, 1200], 2),
    "cluener": ([10748, 1343], 10),
    "cluewsc2020": ([1244, 304], 2),
    "cmrc2018": ([10142, 3219], None),
    "csl_few": ([160, 160, 2838], 2),
    "drcd_transfer": ([10142, 3524, 3493], None),
    "iflytek_few": ([3024, 1373, 1749], 119),
    "msra_ner": ([45000, 3442], 3),
    "ocnli": ([10000 - 15, 3000 - 50], 3),
    "ocnli_10k": ([10000 - 15, 3000 - 50], 3),
    "ocnli_3k": ([3000 - 6, 3000 - 50], 3),
    "resume_ner": ([3821, 463, 477], 8),
    "tnews": ([53360, 10000], 15),
    "weibo_ner": ([1350, 270, 270], 8),
    "xnli_transfer": ([10000 - 15, 2490, 5010], 3),
}


@pytest.fixture
def real_data(shared_data, monkeypatch):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(shared_data / "tasks"))
    return shared_data / "tasks"


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Write a file into an empty $CHINESE_ELECTRA_DATA: text, rows as JSON Lines, or a task's keys as YAML."""
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(tmp_path))

    def save(name, content):
        if isinstance(content, dict):
            content = yaml.safe_dump({"kind": "classification", "report": "dev", **content})
        elif isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


def both(path):
    """A list is copied, as YAML would write its repeat as an alias."""
    return {"files": {"train": path, "dev": path[:]}}


def pairs(examples):
    return [(example.text, example.pair, example.label) for example in examples]


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_task_is_described_credited_and_pinned(name):
    task = TaskFile.open(name)
    spec = task.spec
    assert spec.description and re.search("[一-龥]", spec.description_zh)
    assert spec.source and spec.licence and spec.credit
    assert {"train", spec.report} <= task.owners().keys()
    assert spec.labels or spec.built_in or spec.label_separator or not find_kind(spec.kind).has_named_labels
    assert spec.reduced == name.endswith(("_few", "_transfer"))
    assert set(spec.alternatives) <= set(SHIPPED)
    assert spec.hub is None or re.fullmatch("[0-9a-f]{40}", spec.hub.revision)
    for download in spec.downloads.values():
        assert re.match(r"https://raw\.githubusercontent\.com/[^/]+/[^/]+/[0-9a-f]{7,40}/", download.url)


def test_the_docs_give_each_task_its_sizes_and_metric():
    page = (Path(__file__).parents[2] / "docs" / "tasks.md").read_text(encoding="utf-8")
    for task in list_tasks():
        (row,) = re.findall(rf"^\| `{task['name']}`.*", page, re.MULTILINE)
        assert all(f"{count:,}" in row for count in task["rows"].values() if count)
        assert f"{task['report']} `{task['metric']}`" in row
        assert ("†" in row) == task["reduced"]


@pytest.mark.slow
@pytest.mark.parametrize("name", COUNTS)
def test_a_public_task_has_its_rows_and_labels(real_data, capsys, name):
    rows, labels = COUNTS[name]
    task = load_task(name)
    assert [len(split) for split in task.splits.values()] == rows
    assert "Warning" not in capsys.readouterr().err
    if labels:
        assert len(task.kind.label_counts(task.splits["train"])) == labels == len(task.spec.labels)


def test_the_pinned_checksums_are_those_of_the_real_files(real_data):
    pins = {(path, pin.sha256) for name in SHIPPED for path, pin in TaskFile.open(name).spec.downloads.items()}
    copies = {path: list(real_data.parent.glob(f"*tasks/{path}.gz")) for path, _ in pins}
    assert [path for path, found in copies.items() if not found] == ["drcd/DRCD_training.json"]
    for path, digest in pins:
        for copy in copies[path]:
            assert hashlib.sha256(gzip.decompress(copy.read_bytes())).hexdigest() == digest, path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rows", "labels"),
    [
        ("duee_labels", [11958, 1498], 65),
        ("sts_b", [5231, 1458, 1361], 0),
        ("sighan2015", [2338, 1100], 1),
        ("ocnli_50k", [50437, 2950], 3),
    ],
)
def test_the_further_tasks_have_their_rows_and_labels(shared_data, monkeypatch, name, rows, labels):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(shared_data / "more_tasks"))
    task = load_task(name)
    assert [len(split) for split in task.splits.values()] == rows
    assert len(task.kind.label_counts(task.splits["train"])) == labels


def test_the_characters_that_a_correction_changes_are_entities(save):
    for split in ("train", "test"):
        save(f"sighan2015/{split}.tsv", "可已给我打电化\t可以给我打电话\n他今天没有来\t他今天没有来\n")
    assert [each.entities for each in load_task("sighan2015").splits["test"]] == [((1, 2, "typo"), (6, 7, "typo")), ()]
    save("sighan2015/test.tsv", "他今天没有来\t他今天没有来\n可已给我打电话\t可以打电话\n")
    assert [start for start, _, _ in load_task("sighan2015").splits["test"][1].entities] == [1, 2, 3]


def test_a_full_set_that_is_absent_names_the_cuts_that_are_present(real_data, monkeypatch):
    assert {task["name"] for task in list_tasks() if task["data"] == "present"} == {*COUNTS, "ner", "sentiment"}
    cuts = {"csl": "csl_few", "iflytek": "iflytek_few", "drcd": "drcd_transfer", "xnli": "xnli_transfer"}
    for name, cut in (cuts | {"ocnli_50k": "ocnli_10k, ocnli_3k"}).items():
        with pytest.raises(
            UserError, match=rf"(?s)github\.com.*CHINESE_ELECTRA_DATA.*here: {cut}\..*Downloads are off"
        ):
            load_task(name)
    monkeypatch.delenv("CHINESE_ELECTRA_DATA")
    assert "csl_few" not in missing_data("csl")


def test_settings_are_not_chosen_on_a_dev_split_that_recurs_in_test(real_data):
    task = load_task("csl_few")
    assert {example.pair for example in task.splits["dev"]} <= {example.pair for example in task.splits["test"]}
    fit_on, choose_on = task.tuning_splits("test")
    assert set(fit_on + choose_on) == set(task.splits["train"]) and choose_on


def test_csl_pairs_the_keywords_with_the_abstract(save, capsys):
    for split in ("train", "dev"):
        save(f"csl/{split}.json", [{"id": 1, "abst": "研究稻田的灌溉。", "keyword": ["稻田", "灌溉"], "label": "1"}])
    assert pairs(load_task("csl").splits["dev"]) == [("稻田 灌溉", "研究稻田的灌溉。", "1")]
    assert "should have 20,000 labelled examples, and this copy has 1." in capsys.readouterr().err


def wsc_row(text, noun, noun_at, pronoun, pronoun_at):
    target = {"span1_text": noun, "span1_index": noun_at, "span2_text": pronoun, "span2_index": pronoun_at}
    return {"text": text, "target": target, "label": "true"}


def test_cluewsc_marks_the_noun_and_the_pronoun(save):
    rows = [wsc_row("小猫饿了，它在叫", "小猫", 0, "它", 5), wsc_row(" 她就是老师", "老师", 4, "她", 1)]
    save("cluewsc2020/train.json", rows)
    save("cluewsc2020/dev.json", [wsc_row("他的狗", "他的狗", 0, "他", 0), wsc_row("老王他来", "老王", 0, "他", 2)])
    texts = [example.text for split in load_task("cluewsc2020").splits.values() for example in split]
    assert texts == ["_小猫_饿了，[它]在叫", "[她]就是_老师_", "_[他]的狗_", "_老王_[他]来"]
    for row, message in [
        (wsc_row("小猫饿了", "小狗", 0, "了", 3), "'小狗' is not at 0, where the text has '小猫'"),
        ({"text": "小猫", "label": "true"}, "'target.span1_index' is missing"),
    ]:
        save("cluewsc2020/dev.json", [*rows, row])
        with pytest.raises(UserError, match=rf"dev\.json, line 3: {message}"):
            load_task("cluewsc2020")


WSC = TaskFile.open("cluewsc2020").spec


@given(st.lists(st.text("甲乙丙😀", min_size=1, max_size=3), min_size=5, max_size=5), st.booleans())
def test_marks_enclose_their_spans_wherever_they_lie(parts, pronoun_first):
    before, first, between, second, after = parts
    spans = [(first, len(before)), (second, len(before + first + between))]
    noun, pronoun = reversed(spans) if pronoun_first else spans
    record = Record(Path("file"), "line 1", wsc_row("".join(parts), *noun, *pronoun))
    wanted = f"[{first}]{between}_{second}_" if pronoun_first else f"_{first}_{between}[{second}]"
    assert _reshape(record, WSC, Columns("text")).fields["text"] == before + wanted + after


def test_the_copies_of_xnli_give_the_same_labels(save):
    body = "天在下雨\t天很晴\t{}\n他在跑\t他在动\tentailment\n"
    save("xnli_zh/train.tsv", "premise\thypo\tlabel\n" + body.format("contradictory"))
    save("xnli_zh/dev.tsv", "text_a\ttext_b\tlabel\n" + body.format("contradiction"))
    save("xnli_zh/test.tsv", body.format("contradiction"))
    for split in load_task("xnli").splits.values():
        assert pairs(split) == [("天在下雨", "天很晴", "contradiction"), ("他在跑", "他在动", "entailment")]


@pytest.mark.parametrize(
    ("name", "files", "line", "wanted"),
    [
        (
            "thucnews",
            "cnews.train.txt cnews.val.txt cnews.test.txt",
            '体育\t"主队"赢了,3比1',
            ('"主队"赢了,3比1', None, "体育"),
        ),
        ("lcqmc", "train.tsv dev.tsv test.tsv", "几点开门\t何时营业\t1", ("几点开门", "何时营业", "1")),
        ("bq", "train.tsv dev.tsv test.tsv", "怎么还款\t额度多少\t0", ("怎么还款", "额度多少", "0")),
    ],
)
def test_files_without_a_header_lose_no_row(save, name, files, line, wanted):
    for file in files.split():
        save(f"{name}/{file}", f"{line}\n" * 4)
    assert pairs(load_task(name).splits["test"]) == [wanted] * 4


def test_a_split_may_have_several_files_or_be_another_tasks(save):
    save("a.jsonl", [{"评论": "好", "星级": 5}])
    save("b.csv", "星级,评论\n1,差\n")
    save("c.jsonl", [{"text": "还行", "label": "5"}])
    save("lender.yaml", {**both(["a.jsonl", "b.csv"]), "columns": {"text": "评论", "label": "星级"}})
    keys = {"files": {"dev": "c.jsonl"}, "splits_from": {"train": "lender.yaml"}}
    task = load_task(save("task.yaml", keys))
    assert list(task.splits) == ["train", "dev"]
    assert pairs(task.splits["train"] + task.splits["dev"]) == [
        ("好", None, "5"),
        ("差", None, "1"),
        ("还行", None, "5"),
    ]
    with pytest.raises(UserError, match=r"train split of lender.*'1'"):
        load_task(save("task.yaml", {**keys, "labels": [5]}))
    save("b.csv", "").unlink()
    assert "needs b.csv. " in missing_data(save("task.yaml", keys))


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("classification", "text,label\n好,PER\n空,\n差,LOC\n", "line 4: found the label 'LOC', and the task has PER"),
        ("ner", "张 B-PER\n三 I-PER\n\n去 O\n京 B-LOC\n", "line 4: found the label 'LOC', and the task has PER"),
    ],
)
def test_an_undeclared_label_is_refused_with_its_line(save, kind, content, message):
    save("data.txt", content)
    with pytest.raises(UserError, match=rf"data\.txt, {message}"):
        load_task(save("task.yaml", {**both("data.txt"), "kind": kind, "labels": ["PER"]}))


PIN = {"url": "http://127.0.0.1/a.csv", "sha256": "a" * 64}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"files": {"train": "a.csv"}}, r"files\.dev is missing"),
        ({"files": {"train": [], "dev": "a.csv"}}, r"files\.train names no file"),
        ({"downloads": {"b.csv": PIN}}, r"Unknown file in downloads 'b\.csv'"),
        ({"downloads": {"a.csv": {"url": PIN["url"]}}}, "sha256' is missing"),
        ({"downloads": {"a.csv": {**PIN, "sha256": "abc"}}}, "sha256 should be 64"),
        ({"downloads": {"a.csv": {**PIN, "url": "file:///a.csv"}}}, "url should be an https"),
        ({"hub": {"repository": "../a", "splits": {}}}, "OWNER/NAME"),
        ({"hub": {"repository": "a/b", "splits": {"validation": "dev"}}}, "Unknown split 'validation'"),
        ({"splits_from": {"dev": "ocnli_10k"}}, "also has data of its own"),
        ({"splits_from": {"test": "ocnli_10k"}}, "with a test split of its own"),
        ({"splits_from": {"test": "drcd"}}, "should name a classification task"),
        ({"splits_from": {"test": "task.yaml"}}, "split of its own"),
        ({"splits_from": {"test": "xnlii"}}, "Did you mean 'xnli'"),
        ({"labels": ["a"], "rename_labels": {"b": "c"}}, "Unknown label in rename_labels 'c'"),
        ({"kind": "regression", "metric": "mae"}, "Unknown metric 'mae'"),
        ({"kind": "ner", "rename_labels": {"b": "c"}}, "is for classification"),
    ],
)
def test_a_mistake_in_a_yaml_file_is_named(save, keys, message):
    with pytest.raises(UserError, match=rf"task\.yaml: .*{message}"):
        load_task(save("task.yaml", both("a.csv") | keys))


@pytest.mark.slow
def test_the_command_lists_tasks_and_fails_only_for_a_download(run_cli):
    env = {"CHINESE_ELECTRA_DATA": ""}
    table = run_cli("tasks", env=env).stdout
    assert [line.split()[0] for line in table.splitlines()[1:]] == SHIPPED
    result = run_cli("tasks", "ner", "tnews", "thucnews", "--download", "--json", expect=2, env=env)
    assert [task["data"] for task in json.loads(result.stdout)] == ["present", "downloadable", "manual"]
    assert "CHINESE_ELECTRA_OFFLINE" in result.stderr and "thucnews/cnews.val.txt" in result.stderr
