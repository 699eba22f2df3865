"""Stand-ins for fine-tuning a checkpoint. They are in a file of their own, since another process imports them."""

import os
import time


def step_as_score(run, step, suite):
    assert "RANK" not in os.environ and os.environ["CUDA_VISIBLE_DEVICES"] == ""
    return {"task": step}


def hang(run, step, suite):
    time.sleep(3600)


def fail_at_2_and_die_at_4(run, step, suite):
    if step == 2:
        raise ValueError("no data")
    if step == 4:
        os._exit(1)
    return {"task": step}
