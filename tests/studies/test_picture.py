from pathlib import Path

import pytest

from chinese_electra.studies.folder import Store
from chinese_electra.studies.reporting import study_figure, summarise

STORED = Store(Path(__file__).parents[2] / "benchmarks" / "results" / "studies")


def test_an_arm_that_did_not_learn_says_so_on_its_axis():
    (axes,) = study_figure(STORED.findings("all-tokens")).axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["bert", "electra", "electra-15 (did not clearly learn)", "replace-mlm", "all-tokens-mlm"]


def test_a_curves_points_are_crossed_where_the_table_marks_them():
    findings = STORED.findings("recipe-curves")
    (axes,) = study_figure(findings).axes
    (crosses,) = (line for line in axes.lines if line.get_label() == "did not clearly learn")
    marked = [row["mean"] for row in summarise(findings).to_dict("records") if row["learnt"] is False]
    assert list(crosses.get_ydata()) == pytest.approx(marked)
