"""`--tracker`: copy the metrics to Weights & Biases, SwanLab or MLflow, through Accelerate's trackers.

A process of its own reads the run's files and sends what is new. `RUN/NAME/sent.json` holds the tracker's id for the
run and how far it has got, so after an outage or a kill the same record is continued from there.
"""

import json
import os
import time
import uuid
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from chinese_electra.common.log import logger
from chinese_electra.common.storage import short_digest, write_json
from chinese_electra.pretraining.background import Background, describe_failure
from chinese_electra.pretraining.monitoring import scalar_tag
from chinese_electra.pretraining.run_folder import METRICS_FILE, RUN_RECORD, read_scores

_PROJECT = "chinese-electra"
_DESTINATION_VARIABLES = {"wandb": "WANDB_MODE", "swanlab": "SWANLAB_MODE", "mlflow": "MLFLOW_TRACKING_URI"}
_SECONDS_BETWEEN_RETRIES = 60
_SECONDS_TO_FINISH = 120
_SECONDS_TO_STOP = 15


class Tracking:
    def __init__(self, run: Path, name: str) -> None:
        self._name, self._run = name, run.absolute()
        variable, folder = _DESTINATION_VARIABLES[name], self._run / name
        # Nothing leaves the machine unless the tracker's own variable says so, and no usage report in any case.
        local = (folder / "store").as_uri() if name == "mlflow" else "offline"
        environment = {
            "WANDB_ERROR_REPORTING": "false",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_ALLOW_FILE_STORE": "true",
        }
        environment = {key: os.environ.get(key, value) for key, value in environment.items()}
        self._background = Background(1, environment | {variable: os.environ.get(variable) or local})
        self._retry_at, self._is_failing = 0.0, False
        if not os.environ.get(variable):
            value = "your server" if name == "mlflow" else "online"
            logger.info(f"{name} logs to {folder}, and sends nothing. To send, set {variable} to {value}.")

    def poll(self) -> None:
        self._collect(0)
        if self._background.is_idle and time.monotonic() >= self._retry_at:
            self._background.start(_send, self._run, self._name, False)

    def finish(self, seconds: float = _SECONDS_TO_FINISH) -> None:
        deadline = time.monotonic() + seconds
        self._collect(seconds)
        if self._background.is_idle:
            self._background.start(_send, self._run, self._name, True)
            self._collect(max(0, deadline - time.monotonic()))
        if self._is_failing or not self._background.is_idle:
            logger.warning(f"{self._name} does not have all the metrics. The same command sends the rest.")
        self._background.close()

    def close(self) -> None:
        """When the run stops early. A tracker that is running gets a moment to flush."""
        if not self._background.is_idle and not self._is_failing:
            self.finish(_SECONDS_TO_STOP)
        self._background.close()

    def _collect(self, timeout: float) -> None:
        if (job := self._background.collect(timeout)) is None:
            return
        if job.exception():
            self._retry_at = time.monotonic() + _SECONDS_BETWEEN_RETRIES
            if not self._is_failing:
                logger.warning(
                    f"{self._name} failed ({describe_failure(job)}). The run goes on, and the metrics are sent once "
                    f"it works again. See {self._run / self._name / 'log.txt'}."
                )
        self._is_failing = job.exception() is not None


# The rest runs in the tracker's process.


def _send(run: Path, name: str, is_last: bool) -> None:
    sender = _sender(run, name)
    sender.send_new_lines()
    if is_last:
        sender.tracker.finish()


@cache
def _sender(run: Path, name: str) -> "_Sender":
    (run / name).mkdir(exist_ok=True)
    with (run / name / "log.txt").open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    return _Sender(run, name)


class _Sender:
    def __init__(self, run: Path, name: str) -> None:
        self._run, self._name, self._offset = run, name, 0
        # Each destination has a record of its own. A server's address may hold a password, so only its hash is stored.
        destination = os.environ[_DESTINATION_VARIABLES[name]]
        self._key = short_digest("local" if destination.startswith(run.as_uri()) else destination)
        self._path = run / name / "sent.json"
        self._records = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        self._sent = self._records.setdefault(self._key, {"id": None, "step": -1, "scored_steps": []})
        self.tracker = self._start()

    def send_new_lines(self) -> None:
        try:
            with (self._run / METRICS_FILE).open("rb") as file:
                file.seek(self._offset)
                for text in filter(lambda text: text.endswith(b"\n"), file):
                    if (line := json.loads(text))["step"] > self._sent["step"]:
                        self._log({key: value for key, value in line.items() if not key.startswith("score")})
                        self._sent["step"] = line["step"]
                    self._offset += len(text)
            for line in read_scores(self._run):
                if line["step"] not in self._sent["scored_steps"]:
                    self._log({key.replace("tokens", "score_tokens"): value for key, value in line.items()})
                    self._sent["scored_steps"].append(line["step"])
        finally:
            write_json(self._path, self._records)

    def _log(self, line: Mapping[str, Any]) -> None:
        values = {scalar_tag(name): value for name, value in line.items() if name != "step"}
        if self._name == "wandb":  # its own step may never go back, and a score arrives after later lines
            self.tracker.log(values | {"step": line["step"]})
        else:
            self.tracker.log(values, step=line["step"])

    def _start(self) -> Any:
        from accelerate import PartialState, tracking

        PartialState(cpu=True)
        folder, is_new = str(self._run / self._name), self._sent["id"] is None
        # The scripts call every run's folder `run`.
        title = self._run.parent.name if self._run.name == "run" else self._run.name
        project = os.environ.get(f"{self._name.upper()}_PROJECT", _PROJECT)
        if self._name == "mlflow":
            tracker = tracking.MLflowTracker(_PROJECT, run_id=self._sent["id"], run_name=title)
            tracker.start()
            self._sent["id"] = tracker.tracker.info.run_id
        else:
            self._sent["id"] = self._sent["id"] or uuid.uuid4().hex[:21]
            options = {"id": self._sent["id"], "resume": "allow", "name": title}
            if self._name == "wandb":
                tracker = tracking.WandBTracker(project, dir=folder, **options)
            else:
                tracker = tracking.SwanLabTracker(project, log_dir=folder, **options)
            tracker.start()
        write_json(self._path, self._records)
        if self._name == "wandb":
            tracker.tracker.define_metric("*", step_metric="step")
        if is_new or self._name != "mlflow":  # MLflow refuses a parameter that has changed
            (settings,) = pd.json_normalize(RUN_RECORD.read(self._run)["settings"]).to_dict("records")
            tracker.store_init_configuration(settings)
        return tracker
