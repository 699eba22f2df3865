import json
from types import SimpleNamespace

import pytest
from scipy import stats

from chinese_electra.studies import claims
from chinese_electra.studies.claims import Contrast, Measured, judge_claims, load_claims
from chinese_electra.studies.estimates import has_learnt
from chinese_electra.studies.folder import Replicate, StudyStore, study_label
from chinese_electra.studies.spec import load_study


def judged(folder, claim, arms, scale="cpu", as_written=True, continuing=None):
    """`arms` gives each one's held-out AUC, seed by seed. With `continuing`, every arm continues that one."""
    store, name, listed = StudyStore(folder), load_claims()[claim].study, []
    store.create()
    for arm, values in arms.items():
        for seed, auc in enumerate(values):
            store.save("runs", f"{arm}-{seed}", {"heldout": {"auc": auc}, "cost": {"tokens": 1}, "device": "cpu"})
            listed.append({"arm": arm, "seed": seed, "run": f"{arm}-{seed}", "cells": {}, "probes": {}})
            listed[-1] |= {"origin": f"{continuing}-{seed}"} if continuing else {}
    store.save_listing(study_label(name, scale), {"as_written": as_written, "replicates": listed})
    return judge_claims(store).set_index("claim").loc[claim]


HIGH, LOW, WIDE = [95, 96, 97], [80, 81, 83], [72, 85, 98]


@pytest.mark.parametrize(
    ("weak", "strong", "verdict", "note"),
    [
        (HIGH, LOW, "holds", ""),
        (LOW, HIGH, "reversed", ""),
        (WIDE, LOW, "not resolved", "an interval holds the threshold"),
        (HIGH[:2], LOW, "not resolved", "fewer than 3 seeds"),
        (HIGH, [50, 51, 52], "holds", ""),
    ],
)
def test_the_rule(tmp_path, weak, strong, verdict, note):
    row = judged(tmp_path, "discriminator-collapse", {"unigram": weak, "quarter": weak, "full": strong})
    assert (row["verdict"], row["seeds"]) == (verdict, len(weak)) and row["note"].startswith(note)


def test_the_interval_is_welchs(tmp_path):
    row = judged(tmp_path, "discriminator-collapse", {"unigram": HIGH, "quarter": HIGH, "full": LOW})
    found = json.loads(row["interval"].split("; ")[0])
    assert found == pytest.approx(list(stats.ttest_ind(HIGH, LOW, equal_var=False).confidence_interval()), abs=0.3)


def test_arms_that_continue_the_same_runs_are_paired(tmp_path):
    further = [78, 90, 99]
    arms = {"unigram": further, "quarter": further, "full": WIDE}
    row = judged(tmp_path, "discriminator-collapse", arms, continuing="full")
    found = json.loads(row["interval"].split("; ")[0])
    assert found == pytest.approx(list(stats.ttest_rel(further, WIDE).confidence_interval()), abs=0.06)


def test_a_trial_settles_nothing_and_a_larger_scale_overrules_a_smaller(tmp_path):
    arms = {"unigram": HIGH, "quarter": HIGH, "full": LOW}
    with pytest.raises(KeyError):
        judged(tmp_path, "discriminator-collapse", arms, as_written=False)
    assert judged(tmp_path, "discriminator-collapse", arms, "base")["scale"] == "base"
    assert judged(tmp_path, "discriminator-collapse", arms)["scale"] == "base"
    assert judged(tmp_path, "discriminator-collapse", arms | {"full": [80]}, "base")["scale"] == "cpu"


@pytest.mark.parametrize(
    ("heldout", "learnt"),
    [
        ({"auc": 75, "rarity_guess_auc": 45}, True),
        ({"auc": 65, "rarity_guess_auc": 45}, False),
        ({"auc": 95, "rarity_guess_auc": 94}, False),
        ({"mlm_loss": 4.5, "frequency_guess_loss": 6.5}, True),
        ({"mlm_loss": 5.7, "frequency_guess_loss": 6.5}, False),
        ({"mlm_loss": 6.2, "frequency_guess_loss": 6.5, "all_tokens_loss": 1.0, "copying_guess_loss": 1.2}, True),
        ({"mlm_loss": 6.2, "frequency_guess_loss": 6.5, "all_tokens_loss": 1.1, "copying_guess_loss": 1.2}, False),
    ],
)
def test_an_arm_that_a_guess_without_context_could_match_settles_nothing(heldout, learnt):
    run = {"heldout": heldout, "cost": {"tokens": 1}}
    assert has_learnt(Replicate("a", 0, run, {}, {}, frozenset(), "a")) == learnt
    clear = Measured(Contrast(name="a", terms=[]), SimpleNamespace(low=1, high=2), 3, learnt)
    assert claims.verdict([clear]) == ("holds" if learnt else "not resolved")


def test_every_claim_names_a_study_and_its_arms():
    assert len(load_claims()) == 20
    for claim in load_claims().values():
        terms = [term for contrast in claim.contrasts for term in contrast.terms]
        assert {term.arm for term in terms} <= load_study(claim.study)[1].arms.keys()


def test_a_folder_lists_only_the_claims_that_its_studies_measured(tmp_path):
    judged(tmp_path, "discriminator-collapse", {"unigram": HIGH, "quarter": HIGH, "full": LOW})
    assert list(judge_claims(StudyStore(tmp_path))["claim"]) == ["discriminator-collapse"]
