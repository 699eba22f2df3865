import json
import math
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from chinese_electra.bench.leaderboard import leaderboard
from chinese_electra.bench.summary import format_leaderboard, summarise
from chinese_electra.cli.main import app
from chinese_electra.common.errors import UserError
from tests.bench.synthetic import costs, first_right, runs, suite, write_folder


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")


def cells(text, first):
    """The cells of the terminal's first line that holds `first` as one."""
    return next(row for line in text.splitlines() if first in (row := re.split(r"\s{3,}", line)))


def command(*arguments):
    return CliRunner().invoke(app, ["leaderboard", *map(str, arguments)], catch_exceptions=False).stdout


def test_means_spreads_and_flags():
    results = first_right("part", "a", [99]) + first_right("模型", "a", [10, 20, 60]) + first_right("模型", "b", [50])
    results += first_right("best", "a", [70, 72]) + first_right("best", "b", [80, 86])
    results[1]["collapsed"] = True
    text = format_leaderboard(summarise(results))
    assert cells(text, "best") == ["1", "best", "77.0 ± 2.8", "71.0 ± 1.4", "83.0 ± 4.2", "2"]
    # So wild a spread over three seeds leaves task a unsettled, even 41 points down.
    assert cells(text, "模型") == ["2", "模型", "40.0 ! ↓", "30.0 ± 26.5 ! ≈", "50.0 (1†) ↓", "3"]
    assert cells(text, "part") == ["–", "part", "–", "99.0 ↑", "–", "1†"]
    for note in ("† One seed", "! includes a run", "only n seeds have finished", "has no average or rank"):
        assert note in text


def test_columns_keep_the_suites_order_whichever_task_ran_first():
    both = suite("toy") | {"tasks": ["b", "a"]}
    results = first_right("m", "a", [10], suite=both) + first_right("m", "b", [30], suite=both)
    assert cells(format_leaderboard(summarise(results)), "m")[3:5] == ["30.0", "10.0"]


def test_the_default_baseline_is_the_best_one_on_each_task():
    scores = {"tf-idf": {"a": 80}, "word-overlap": {"b": 40}, "majority": {"a": 50, "b": 10}, "m": {"a": 81, "b": 70}}
    results = [run for m, tasks in scores.items() for t, score in tasks.items() for run in first_right(m, t, [score])]
    summary = summarise(results).set_index(["model", "task"])
    derived = summary.loc["best-baseline"]
    assert derived[["mean", "run_by", "role", "average", "rank"]].values.tolist() == [
        [80, "tf-idf", "derived", 60, 2],
        [40, "word-overlap", "derived", 60, 2],
    ]
    assert summary.loc["m", "verdict"].tolist() == ["tie", "better"]
    assert summary.loc["m", "average_difference"].tolist() == [15.5, 15.5]
    assert math.isnan(summary.loc[("tf-idf", "a"), "average"])
    assert "best-baseline is derived: the best baseline on each task (tf-idf, word-overlap)" in format_leaderboard(
        summary.reset_index()
    )

    on_a = [run for run in results if run["task"] == "a"]
    assert set(summarise(on_a)["baseline"]) == set(summarise(on_a, "best-baseline")["baseline"]) == {"tf-idf"}
    assert "best-baseline" not in set(summarise(on_a)["model"])
    some_tasks_only = [run for run in results if run["model"] in ("tf-idf", "m")]
    assert set(summarise(some_tasks_only)["baseline"]) == {"m"}
    assert summarise(some_tasks_only, "tf-idf")["verdict"].tolist() == ["tie", "", ""]


def test_an_unknown_baseline_is_refused_before_anything_is_written(tmp_path):
    folder = write_folder(tmp_path / "bench", runs("bert", "t", 70))
    for name, message in (("bret", "Did you mean 'bert'"), ("best-baseline", "no baseline was run")):
        with pytest.raises(UserError, match=message):
            leaderboard(folder, baseline=name, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_folders_with_other_seeds_models_and_tasks_merge_as_if_run_together(tmp_path, capsys):
    parts = [runs("a", "t", 70, [0, 1]), runs("a", "t", 70, [1, 2]) + runs("b", "t", 60), runs("a", "u", 50)]
    folders = [write_folder(tmp_path / f"{index}", part) for index, part in enumerate(parts)]
    together = summarise(runs("a", "t", 70) + runs("b", "t", 60) + runs("a", "u", 50))
    pd.testing.assert_frame_equal(leaderboard(*folders, folders[0]), together)
    assert not capsys.readouterr().err

    again = write_folder(tmp_path / "again", runs("a", "t", 90, [0]))
    pd.testing.assert_frame_equal(leaderboard(*folders, again), together)
    assert "repeats it with another score" in capsys.readouterr().err


def test_other_suites_and_other_conditions_get_tables_of_their_own(tmp_path):
    small = write_folder(tmp_path / "small", first_right("a", "t", [60]))
    full = write_folder(tmp_path / "full", first_right("a", "t", [90], suite=suite("full", lacks=["cmnli", "chid"])))
    other = write_folder(tmp_path / "other", first_right("b", "t", [80], conditions="other"))
    summary = leaderboard(small, full, other)
    assert summary[["table", "average", "rank"]].values.tolist() == [
        [f"toy ({small})", 60, 1],
        ["full", 90, 1],
        [f"toy ({other})", 80, 1],
    ]
    assert "full (partial): scores" in format_leaderboard(summary)
    assert "lacks cmnli, chid" in format_leaderboard(summary)


def test_one_name_cannot_stand_for_two_things(tmp_path):
    first = write_folder(tmp_path / "first", runs("a", "t", 70, [0]))
    for name, task, change, message in (
        ("weights", "u", {"model_fingerprint": "new"}, "other weights in"),
        ("settings", "t", {"settings": {"epochs": 4}}, "other settings for 't' in"),
    ):
        with pytest.raises(UserError, match=message):
            leaderboard(first, write_folder(tmp_path / name, runs("a", task, 70, [1], **change)))


def test_timings_from_different_machines_are_told_apart():
    slow = {"costs": costs(4e6, hardware="Slow CPU", latency_ms=9.0)}
    results = runs("a", "t", 70, [0], **slow) + runs("a", "t", 70, [1], costs=costs(4e6))
    results += runs("b", "t", 60, costs=costs(102e6, pretraining_flops=None, pretraining_flops_source=None))
    text = format_leaderboard(summarise(results)).partition("toy: costs")[2]
    assert cells(text, "a") == ["a", "4M", "4.0e13", "1.0e9", "4", "500", "20"]  # from the machine that both ran on
    assert cells(text, "b")[:3] == ["b", "102M", "–"]
    text = format_leaderboard(summarise(results + runs("c", "t", 50, costs=costs(4e6, hardware="GPU"))))
    assert cells(text.partition("toy: costs")[2], "c")[4:] == ["4 (2)", "500 (2)", "20 (2)"]
    assert "(2) Sequences of 128 tokens, timed on GPU, fp32." in text and "not comparable" in text


def test_the_score_without_leaked_examples_is_shown():
    results = first_right("a", "t", [90, 92]) + first_right("a", "u", [50, 50])
    for run, score in zip(results, (80, 84), strict=False):
        run["unseen"] = {"rows": 70, "metrics": {"accuracy": score}}
    text = format_leaderboard(summarise(results)).partition("without leaked examples")[2]
    assert cells(text, "a") == ["a", "82.0 ± 2.8 (−9.0)"] and "70 of 100 examples" in text


def test_a_narrow_terminal_gets_the_columns_in_blocks(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    text = format_leaderboard(summarise([run for m in "ab" for t in range(6) for run in runs(m, f"task{t}", 70)]))
    assert max(map(len, text.splitlines())) <= 60
    assert all(text.count(f"task{t}") == 2 for t in range(6))


def test_the_command_prints_what_it_writes(tmp_path):
    failure = {"cell": "c on t, seed 0", "message": "no weights"}
    folder = write_folder(tmp_path / "job/bench", runs("a", "t", 80) + runs("b", "t", 60), [failure]).parent
    out, options = tmp_path / "paper", ("--baseline", "b", "--language", "zh")
    assert "与 b 的分差" in command(folder, *options, "--out", out)
    for form, suffix in (("markdown", "md"), ("latex", "tex"), ("csv", "csv"), ("html", "html")):
        assert command(folder, *options, "--format", form) == (out / f"leaderboard.{suffix}").read_text("utf-8")
    assert "c on t, seed 0: no weights" in (out / "leaderboard.html").read_text("utf-8")
    assert list(pd.read_csv(out / "results.csv"))[:5] == ["model", "task", "seed", "metric", "value"]
    first, second = json.loads(command(folder, "--json"))
    assert (first["model"], first["difference"], second["verdict"], second["rank"]) == ("a", None, "worse", 2)


def test_mistakes_are_refused_and_nothing_is_lost(tmp_path):
    folder = write_folder(tmp_path / "bench", runs("a", "t", 80, [0]))
    mine = tmp_path / "results.csv"
    mine.write_text("mine")
    leaderboard(folder, out=folder)
    leaderboard(folder, out=folder)
    for arguments, message in (
        ([], "Give a folder"),
        ([tmp_path / "absent"], "no such folder"),
        ([folder, "--format", "latx"], "Did you mean 'latex'"),
        ([folder, "--format", "csv", "--json"], "Give one of them"),
        ([folder, "--language", "fr"], "en, zh"),
        ([folder, "--out", tmp_path], "not part of an earlier leaderboard"),
        ([folder, "--out", mine / "inside"], "is a file"),
        (["--published", "--out", folder], "holds measured results"),
    ):
        with pytest.raises(UserError, match=message):
            command(*arguments)
    assert mine.read_text() == "mine"


def test_our_models_are_marked_on_each_task_without_a_record_of_clearing(tmp_path):
    ours = {"pretraining": {"steps": 9}}
    results = runs("ours", "a", 80, **ours, cleared=True) + runs("ours", "b", 70, **ours, cleared=False)
    results += runs("stored", "a", 60, **ours) + runs("theirs", "a", 50, pretraining=None, cleared=False)
    summary = leaderboard(write_folder(tmp_path / "results", results), out=tmp_path / "out")
    marked = summary[summary["not_cleared"]]
    assert set(zip(marked["model"], marked["task"], strict=True)) == {("ours", "b"), ("stored", "a")}
    _, scores, note, *_ = (tmp_path / "out" / "leaderboard.md").read_text(encoding="utf-8").split("\n\n")
    cells = {line.split(" | ")[1]: line.split(" | ")[2:5] for line in scores.splitlines()[2:]}
    assert ["‡" in cell for cell in cells["ours"]] == [True, False, True]
    assert "‡" not in str(cells["theirs"]) and "‡ No record" in note
    assert "‡" not in (tmp_path / "out" / "leaderboard.tex").read_text(encoding="utf-8")


def test_seeds_merge_whatever_release_or_precision_they_were_run_with(tmp_path):
    old = runs("a", "t", 70, [0], recipe="old", settings={"bias_correction": None, "precision": "bf16"})
    new = runs("a", "t", 70, [1], recipe="new", settings={"bias_correction": True, "precision": "fp32"})
    assert leaderboard(write_folder(tmp_path / "old", old), write_folder(tmp_path / "new", new))["seeds"].item() == 2


def test_a_page_shows_only_the_claims_of_the_studies_that_it_is_given(tmp_path):
    folder, studies = write_folder(tmp_path / "bench", runs("a", "t", 70)), tmp_path / "studies"
    studies.mkdir()
    columns = "statement,statement_zh,verdict,published,measured,interval,rule,seeds,scale,study,note\n"
    (studies / "claims.csv").write_text(columns, encoding="utf-8")
    for folders in ([folder], [folder, studies]):
        assert 'class="claims"' not in command(*folders, "--format", "html")
    (studies / "claims.csv").write_text(columns + "<b>Mine,我的,holds,,,,a > -1,3,cpu,mine,\n", encoding="utf-8")
    page = command(folder, studies, "--format", "html")
    assert (
        page.partition('class="claims"')[2].count("<tr class=") == 1 and "&lt;b&gt;Mine" in page and "a &gt; -1" in page
    )
    (studies / "claims.csv").write_text("something,else\n1,2\n")
    with pytest.raises(UserError, match=r"claims\.csv is damaged"):
        command(folder, studies)
