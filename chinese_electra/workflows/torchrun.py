"""`torchrun`, with time for its workers to save: `python -m chinese_electra.workflows.torchrun ARGUMENTS`.

Told to stop, torchrun kills its workers after 30 seconds, which may be less than a large checkpoint takes. Torch 2.13
reads a longer time from the environment, and torch 2.11 has no way to set it.
"""

import os
import signal

TIME_TO_SAVE_VARIABLE = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
SECONDS_TO_SAVE = 280


def allow_time_to_save() -> None:
    from torch.distributed.elastic.multiprocessing.api import PContext

    close, seconds = PContext.close, int(os.environ.get(TIME_TO_SAVE_VARIABLE, SECONDS_TO_SAVE))

    def close_after_saving(self: PContext, death_sig: signal.Signals | None = None, timeout: int = 30) -> None:
        # `death_sig` is None when a worker has failed. The others cannot save then, so there is no need to wait.
        close(self, death_sig, seconds if death_sig else timeout)

    PContext.close = close_after_saving  # type: ignore[method-assign]


if __name__ == "__main__":
    from torch.distributed.run import main

    allow_time_to_save()
    main()
