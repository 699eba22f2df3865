import csv
import html
import io
import re
import shutil
import subprocess
from unicodedata import east_asian_width

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from chinese_electra.bench.leaderboard import render
from chinese_electra.bench.plots import cost_plots
from chinese_electra.bench.result_tables import runs_table
from chinese_electra.bench.summary import Report, results_csv
from chinese_electra.bench.tables import Cell, Column, Row, Table, to_markdown, to_terminal
from chinese_electra.common.log import printable
from tests.bench.synthetic import AWKWARD_NAMES, costs, first_right, runs, suite


@pytest.fixture(scope="module")
def awkward():
    results = [
        run
        for index, name in enumerate(AWKWARD_NAMES)
        for run in runs(name, "=t_1 & <i>", 80 - 5 * index, [0, 1], costs=costs(4e6), suite=suite("#1 50%"))
    ]
    return Report.of(results)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_ties_intervals_and_costs_are_in_every_format(language):
    results = first_right("a", "t", [71], costs=costs(12e6)) + first_right("b", "t", [70], costs=costs(4e6))
    report = Report.of(results, baseline="b")
    for form in ("terminal", "markdown", "html"):
        assert all(part in render(report, form, language) for part in ("≈", "+1.0 [0.0, +3.0]†", "1=", "12M"))
    assert all(part in render(report, "latex", language) for part in (r"$\approx$", "{[}0.0, +3.0{]}", "1=", "12M"))
    row = next(csv.DictReader(io.StringIO(render(report, "csv", language))))
    assert [row[key] for key in ("verdict", "low", "high", "rank", "parameters")] == ["tie", "0", "3", "1", "12000000"]
    assert ("名次" in render(report, "markdown", language)) == (language == "zh")


def test_no_format_lets_a_control_character_through(awkward):
    for form in ("terminal", "markdown", "csv", "latex", "html", "json"):
        assert not re.search(r"[\x00-\x09\x0b-\x1f]", render(awkward, form, None)), form


def test_a_spreadsheet_finds_no_formula_and_keeps_negative_numbers(awkward):
    for text in (results_csv(awkward.results), render(awkward, "csv", None)):
        rows = list(csv.DictReader(io.StringIO(text)))
        assert {row["model"].removeprefix("'") for row in rows} == set(map(printable, AWKWARD_NAMES))
        assert not any(row[key].lstrip().startswith(tuple("=+-@")) for row in rows for key in ("model", "task"))
    assert float(rows[-1]["difference"]) < 0


@given(st.text("ab_*`~|\\[]()<>&#!:/;=- 模\n", min_size=1).filter(lambda name: name == name.strip()))
@example("[a](b)")
@example("&amp;")
@example("a\\|b")
@example("_a_ b__c__")
def test_markdown_renders_any_name_as_itself(name):
    table = Table("scores", name, [Column(name), Column("x")], [Row([Cell(name), Cell("1")])], [name])
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(to_markdown([table], "en"))
    shown = [re.findall(f"<{tag}(?: [^>]*)?>(.*?)</{tag}>", page)[0] for tag in ("strong", "th", "td", "sub")]
    assert "<" not in "".join(shown)
    assert set(map(html.unescape, shown)) == {printable(name)}


def test_latex_specials_are_escaped(awkward):
    text = render(awkward, "latex", "en")
    assert r"\textbackslash{}input\{x\} 5\% \$a\_b\textasciicircum{}c\$ \& \#1\textasciitilde{}" in text
    assert "\n{[}1cm{]}{*}a{*}" in text and text.isascii()


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
@pytest.mark.slow
def test_a_paper_can_input_the_latex(awkward, tmp_path):
    (tmp_path / "measured.tex").write_text(render(awkward, "latex", "en"), encoding="utf-8")
    (tmp_path / "published.tex").write_text(render(Report.of([]), "latex", "en"), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{measured}\clearpage\input{published}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"], cwd=tmp_path, check=True, input=b"")
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert all(part in text for part in (r"\input{x} 5% $a", "[1cm]*a*", "<img src=x", "ELECTRA-180g-large"))
    assert "Float too large" not in (tmp_path / "paper.log").read_text(errors="replace")


@pytest.mark.parametrize("width", [20, 200])
def test_the_terminal_aligns_chinese_and_shows_any_name_whole_and_as_itself(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    names = ["[bold]粗[/bold]", ":smile:", "[/]", "", "模型 甲（Ａ）", "很长的名字" * 8]
    rows = [Row([Cell(name), Cell("@")]) for name in names]
    text = to_terminal([Table("scores", "[red]题", [Column("名", "[b]"), Column("细", "@")], rows, [":+1: [i]"])], "en")
    before = [line.partition("@")[0] for line in text.splitlines() if "@" in line]
    assert [name.rstrip() for name in before] == ["[b]", *names]
    assert {sum(1 + (east_asian_width(each) in "WF") for each in name) for name in before} == {83}
    assert text.startswith("[red]题\n") and text.endswith("\n:+1: [i]")


@pytest.mark.parametrize(
    ("record", "teacher"),
    [
        ({"pretraining": {"objective": "rtd", "teacher": "big"}}, "big"),
        ({"pretraining": {"objective": "distil"}}, "an unrecorded teacher"),
        ({"published_teacher": "big"}, "big"),
    ],
)
def test_a_model_that_had_a_teacher_is_marked_in_every_table(record, teacher):
    both = {"subset": False, "unseen": {"rows": 90, "metrics": {"accuracy": 70}}}
    taught = {**record, "costs": costs(4e6, teacher_pretraining_flops=7e19)}
    results = first_right("student", "chnsenticorp", [80], **taught, **both)
    results += first_right("alone", "chnsenticorp", [70], pretraining={"objective": "rtd"}, costs=costs(4e6), **both)
    report = Report.of(results, baseline="alone")
    tables = [table for table in (*report.tables(), runs_table(results)) if table.kind != "sources"]
    assert [table.kind for table in tables] == ["scores", "differences", "unseen", "costs", "published", "runs"]
    for table in tables:
        names = {row.cells[table.name_column].show("en") for row in table.rows}
        assert {name for name in names if "student" in name or "distilled" in name} == {"student (distilled)"}
    assert f"Pretraining {teacher} took an estimated 7.0e19 FLOPs" in render(report, "markdown", "en")
    for text in (results_csv(results), render(report, "csv", None)):
        assert [row["teacher"] for row in csv.DictReader(io.StringIO(text))] == [teacher, ""]


@pytest.mark.parametrize(("tf_idf", "drawn"), [(68, ["tf-idf"]), (95, ["tf-idf"]), (30, [])])
def test_a_plots_axis_spans_the_models_and_no_name_is_cut(tf_idf, drawn):
    long_name = "runs/一个名字很长很长很长很长很长的模型/export/discriminator"
    results = first_right(long_name, "t", [70], costs=costs(4e6)) + first_right("b", "t", [74], costs=costs(9e6))
    results += first_right("majority", "t", [10]) + first_right("tf-idf", "t", [tf_idf])
    plot, *_ = cost_plots(Report.of(results).summary)
    assert {"".join(series.label) for series in plot.series} == {long_name, "b", *drawn}
    assert min(float(label) for _, label in plot.y_ticks) >= 65 and "majority 10.0" in plot.notes[-1].en
