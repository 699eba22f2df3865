"""The committed pages are what the packed results give. `benchmarks.experiments.pack_results` writes them."""

import pytest

from benchmarks.experiments.pack_results import RESULTS, STUDIES, claims_csv
from chinese_electra.bench.leaderboard import make_report, render


def test_results_are_committed_packed_and_every_listed_one_is_there():
    assert not [path for kind in ("cells", "runs", "probes") for path in RESULTS.glob(f"*/{kind}/*")]
    for findings in map(STUDIES.findings, STUDIES.labels()):
        unfinished = len(findings.listing["replicates"]) - len(findings.replicates)
        page = (STUDIES.folder / f"{findings.listing['name']}.md").read_text(encoding="utf-8")
        assert f"left out: {unfinished} of" in page if unfinished else "left out: " not in page


@pytest.mark.slow
def test_the_claims_table():
    assert (RESULTS / "claims.csv").read_bytes().decode() == claims_csv()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cpu", "cpu-full", "reproduction", "whole-dev"])
def test_a_leaderboard(name):
    report = make_report([RESULTS / name])
    assert (RESULTS / name / "leaderboard.md").read_text(encoding="utf-8") == render(report, "markdown", None)
