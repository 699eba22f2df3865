import json

import pytest
from scipy import stats

from benchmarks.write_claims import RESULTS, committed_ledger
from chinese_electra.studies.claims import ledger, load_claims
from chinese_electra.studies.spec import load_study
from chinese_electra.studies.store import Store, study_label


def judged(folder, claim, arms, scale="cpu", as_written=True):
    """`arms` gives each one's held-out AUC, seed by seed."""
    store, name, listed = Store(folder), load_claims()[claim].study, []
    store.claim()
    for arm, values in arms.items():
        for seed, auc in enumerate(values):
            store.save("runs", f"{arm}-{seed}", {"heldout": {"auc": auc}, "cost": {"tokens": 1}, "device": "cpu"})
            listed.append({"arm": arm, "seed": seed, "run": f"{arm}-{seed}", "cells": {}, "probes": {}})
    store.list_study(study_label(name, scale), {"as_written": as_written, "replicates": listed})
    return ledger(store).set_index("claim").loc[claim]


HIGH, LOW, WIDE = [95, 96, 97], [80, 81, 83], [72, 85, 98]


@pytest.mark.parametrize(
    ("weak", "strong", "verdict", "note"),
    [
        (HIGH, LOW, "holds", ""),
        (LOW, HIGH, "reversed", ""),
        (WIDE, LOW, "not resolved", "an interval holds the threshold"),
        (HIGH[:2], LOW, "not resolved", "fewer than 3 seeds"),
        (HIGH, [55, 56, 57], "not resolved", "an arm did not learn"),
    ],
)
def test_the_rule(tmp_path, weak, strong, verdict, note):
    row = judged(tmp_path, "discriminator-collapse", {"unigram": weak, "quarter": weak, "full": strong})
    assert (row["verdict"], row["note"], row["seeds"]) == (verdict, note, len(weak))


def test_the_interval_is_welchs(tmp_path):
    row = judged(tmp_path, "discriminator-collapse", {"unigram": HIGH, "quarter": HIGH, "full": LOW})
    found = json.loads(row["interval"].split("; ")[0])
    assert found == pytest.approx(list(stats.ttest_ind(HIGH, LOW, equal_var=False).confidence_interval()), abs=0.3)


def test_a_trial_settles_nothing_and_a_larger_scale_overrules_a_smaller(tmp_path):
    arms = {"unigram": HIGH, "quarter": HIGH, "full": LOW}
    assert judged(tmp_path, "discriminator-collapse", arms, as_written=False)["measured"] == "not run"
    assert judged(tmp_path, "discriminator-collapse", arms, "base")["scale"] == "base"


def test_every_claim_names_a_study_and_its_arms():
    claims = load_claims()
    assert len(claims) == 20
    for claim in claims.values():
        terms = [term for contrast in claim.contrasts for term in contrast.terms]
        assert {term.arm for term in terms} <= load_study(claim.study)[1].arms.keys()


def test_the_committed_ledger_is_what_the_stored_runs_give():
    assert (RESULTS / "claims.csv").read_bytes().decode() == committed_ledger()
