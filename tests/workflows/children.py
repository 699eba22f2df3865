"""What the tests run in child processes, which must be able to import it."""

import sys

from chinese_electra.common.errors import Interrupted
from chinese_electra.release import stock_reload, verify
from chinese_electra.workflows.launch import launch_pretraining
from chinese_electra.workflows.side_by_side import _run_lane


def run_lane_verifying_in_process(jobs):
    """As `exports_reload_in_this_process` does in the tests' own process: it saves seconds for each export."""
    verify.reload_in_new_process = stock_reload.first_mismatch
    _run_lane(jobs)


def launch_long_run(corpus, run, settings, processes, launcher):
    options = {"preset": "tiny", "corpus": corpus, "out": run, "steps": 100_000, "save_every": 100_000}
    try:
        launch_pretraining(options, settings, processes, launcher)
    except Interrupted as stop:
        sys.exit(stop.exit_status)
