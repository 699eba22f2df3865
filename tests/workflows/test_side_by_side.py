import multiprocessing

import pytest

from chinese_electra import UserError
from chinese_electra.pretraining.checkpoints import saved_step
from chinese_electra.workflows.side_by_side import Job, run_lanes
from tests.toy import TOY


@pytest.mark.slow
def test_a_lane_that_fails_stops_the_others_and_is_reported(small_corpus, tmp_path):
    def job(name, **options):
        options = {"preset": "tiny", "corpus": small_corpus, "settings": TOY} | options
        return Job(name, tmp_path / name, tmp_path / f"{name}-export", options)

    with pytest.raises(UserError, match="Unknown preset"):
        run_lanes([[job("long", steps=100_000)], [job("short", steps=2), job("wrong", steps=2, preset="huge")]])
    assert (tmp_path / "short-export/discriminator").is_dir() and 0 < saved_step(tmp_path / "long") < 100_000
    assert not multiprocessing.active_children()
