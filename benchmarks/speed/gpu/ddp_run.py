"""Under torchrun: `pretrain`, with options in JSON, and then a note of what joined the processes."""

import json
import sys
from pathlib import Path

from accelerate import PartialState
from torch import distributed

from chinese_electra.common.pool import exit_with_parent
from chinese_electra.common.storage import write_json
from chinese_electra.model.devices import leave_process_group
from chinese_electra.pretraining.pretrain import pretrain

if __name__ == "__main__":
    exit_with_parent()
    result = pretrain(**json.loads(sys.argv[1]))
    if distributed.get_rank() == 0:
        joined = {"backend": distributed.get_backend(), "kind": PartialState().distributed_type.value}
        write_json(Path(sys.argv[2]), result | joined)
    leave_process_group()
