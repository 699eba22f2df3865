import json

import pytest

from chinese_electra.bench.leaderboard import leaderboard, render
from chinese_electra.bench.published import published_scores, published_sources
from chinese_electra.bench.summary import Report
from chinese_electra.common.paths import shipped_files
from chinese_electra.tasks.kinds import KINDS
from tests.bench.synthetic import first_right

KEY = ["source", "model", "task", "split", "metric"]


def test_every_score_has_a_source_a_task_and_a_metric_that_we_know():
    scores, tasks = published_scores(), shipped_files("benchmarks/tasks")
    assert set(scores["task"]) - set(tasks) == {"ocnli_30k"}
    assert set(scores["metric"]) <= {metric for kind in KINDS.values() for metric in kind.metrics} | {
        "mention_macro_f1"
    }
    files = shipped_files("benchmarks/published")["sources"].parent.glob("*.csv")
    assert {path.stem for path in files} == set(published_sources()) == set(scores["source"])
    assert all(bool(source.note) == bool(source.note_zh) and source.section for source in published_sources().values())


def test_the_scores_are_consistent():
    scores = published_scores()
    assert scores["value"].between(10, 100).all()
    assert scores["statistic"].str.fullmatch(r"(best|mean) of \d+|unstated").all()
    by_statistic = scores.pivot(index=KEY, columns="statistic", values="value")  # which refuses a score given twice
    pairs = by_statistic[["best of 10", "mean of 10"]].dropna(how="all")
    assert (pairs["best of 10"] >= pairs["mean of 10"]).all()  # and neither comes alone
    # Two sources print ELECTRA-large.
    alone, best = by_statistic["unstated"]["chinese_electra", "ELECTRA-large"], pairs["best of 10"]["macbert"]
    assert alone.to_dict() == best["ELECTRA-large"].to_dict()


@pytest.mark.parametrize(
    ("key", "values"),
    [
        (("chinese_electra", "ELECTRA-small", "cmrc2018", "dev", "f1"), {"best of 10": 80.8, "mean of 10": 80.2}),
        (("chinese_electra", "ELECTRA-180g-small-ex", "drcd", "test", "em"), {"unstated": 86.5}),
        (("macbert", "MacBERT-large", "bq", "test", "accuracy"), {"best of 10": 85.6, "mean of 10": 85.0}),
        (("clue", "ALBERT-tiny", "iflytek", "dev", "accuracy"), {"unstated": 48.76}),
        (("ocnli", "BERT-base", "ocnli_3k", "dev", "accuracy"), {"mean of 5": 64.4}),
        (("ner_survey", "BERT", "resume_ner", "test", "f1"), {"unstated": 95.53}),
    ],
)
def test_known_scores(key, values):
    found = published_scores().set_index(KEY).sort_index().loc[[key]]
    assert dict(zip(found["statistic"], found["value"], strict=True)) == values


def test_only_like_is_set_beside_like():
    whole = first_right("mine", "chnsenticorp", [90, 92], subset=False)
    report = Report.of(whole)
    assert report.published[["task", "split", "metric"]].drop_duplicates().values.tolist() == [
        ["chnsenticorp", "dev", "accuracy"]
    ]
    assert set(report.published["statistic"]) == {"mean of 10", "mean of 3", "unstated"}
    rows = [[cell.show("en") for cell in row.cells] for row in report.published_tables()[0].rows]
    assert rows[0] == ["mine", "measured: toy", "mean of 2", "91.0 ± 1.4", "–"]
    assert rows[1] == ["BERT-base", "published: Chinese-ELECTRA", "mean of 10", "94.3", "102M"]
    assert all(row[1].startswith("published: ") for row in rows[1:])
    assert report.summary[["model", "rank"]].values.tolist() == [["mine", 1]]

    assert "published: " not in render(Report.of(whole, published=False), "html", None)
    assert [row["role"] for row in json.loads(render(report, "json", None))] == ["model"]
    asked = Report.of(whole, published=True).records()
    assert len(asked) == len(rows) and asked.loc[1:, ["mean", "rank"]].isna().all(axis=None)


def test_a_subset_is_never_set_beside_published_scores():
    cut = first_right("cut", "chnsenticorp", [90], subset=True)
    assert Report.of(cut, published=True).published_tables() == []
    whole = first_right("whole", "chnsenticorp", [92], subset=False, table="full")
    names = {row.cells[0].text for row in Report.of(cut + whole).published_tables()[0].rows}
    assert "whole" in names and "cut" not in names


def test_without_a_folder_all_are_listed(tmp_path):
    listed = leaderboard(published=True, out=tmp_path, language="zh")
    assert len(listed) == len(published_scores()) and set(listed["role"]) == {"published"}
    text = (tmp_path / "leaderboard.md").read_text(encoding="utf-8")
    assert "| BERT-base | 已发表：OCNLI | 5 次均值 | 64.4 ± 0.7 | 62.8 ± 0.7 | – |" in text
    assert "| Chinese-ELECTRA | ymcui/Chinese-ELECTRA | 3765b2d |" in text
