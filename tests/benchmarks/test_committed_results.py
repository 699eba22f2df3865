from pathlib import Path

import pytest

from chinese_electra.bench.leaderboard import make_report, render

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("suite", "page", "language"),
    [("cpu", "README.md", "en"), ("cpu", "README_zh.md", "zh"), ("cpu-full", "docs/results.md", "en")],
)
def test_a_table_in_the_manual_is_the_one_that_the_stored_cells_give(suite, page, language):
    folder = ROOT / "benchmarks" / "results" / suite
    report = make_report([folder], baseline=None, published=False, out=None, language=language)
    _, scores, *_ = render(report, "markdown", language).split("\n\n")
    assert "chinese-electra-tiny" in scores and scores in (ROOT / page).read_text(encoding="utf-8")
