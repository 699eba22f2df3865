"""A study's plot and table, on invented results."""

import pytest

from chinese_electra.studies.folder import Findings, Replicate
from chinese_electra.studies.reporting import markdown, results_csv, study_figure, summarise
from tests.bench.synthetic import first_right

LEARNT, GUESSING = 95, 51


def findings(arms, objectives=()):
    """Each arm's held-out AUC, FLOPs and score."""
    replicates = {}
    for arm, (auc, flops, score) in arms.items():
        run = {
            "settings": {"objective": dict(objectives).get(arm, "rtd"), "distillation": {"teacher": "big"}},
            "heldout": {"auc": auc},
            "cost": {"tokens": 1, "flops": flops, "cpu_seconds": 1},
            "device": "a CPU",
        }
        (cell,) = first_right(arm, "t", [score])
        replicates[arm] = [Replicate(arm, 0, run, {"t": cell}, {}, frozenset(["a CPU"]), arm)]
    listing = {"name": "toy", "scale": "cpu", "suite": "toys", "tasks": ["t"], "description": "", "rate_factors": {}}
    return Findings(listing | {"baseline": next(iter(arms)), "replicates": list(arms)}, replicates)


@pytest.mark.parametrize("objective", ["distil", "distil-mlm"])
def test_an_arm_that_did_not_learn_or_had_a_teacher_says_so(objective):
    found = findings({"a": (LEARNT, 1, 70), "b": (GUESSING, 1, 50), "c": (LEARNT, 1, 80)}, {"c": objective})
    (axes,) = study_figure(found).axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["a", "b (did not clearly learn)", "c (distilled)"]
    table = markdown(found, summarise(found))
    assert all(part in table for part in ("| a |", "| b ‡ |", "| c (distilled) |", "c was distilled from big"))
    assert [line.rpartition(",")[2] for line in results_csv([found]).splitlines()] == ["teacher", "", "", "big"]


def test_arms_with_one_teacher_share_a_note():
    found = findings({"a": (LEARNT, 1, 70), "b": (LEARNT, 1, 50), "c": (LEARNT, 1, 80)}, {"a": "distil", "c": "distil"})
    notes = [line for line in markdown(found, summarise(found)).splitlines() if "distilled from" in line]
    assert notes == ["- a, c were distilled from big, whose own pretraining is not in their cost."]


def test_a_curves_points_are_crossed_where_they_did_not_learn():
    arms = {"a@1": (GUESSING, 10, 40), "a@2": (LEARNT, 20, 70), "b@1": (LEARNT, 10, 60), "b@2": (GUESSING, 20, 45)}
    (axes,) = study_figure(findings(arms)).axes
    (crosses,) = (line for line in axes.lines if line.get_label() == "did not clearly learn")
    assert crosses.get_xydata().ravel() == pytest.approx([10, 40, 20, 45])
