"""The clients of W&B and MLflow as loggers, and the process that serves one."""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from qfleet.monitoring.loggers import Logger, row_of
from qfleet.monitoring.trackers import TrackedRun

_PROJECT = "qfleet"


class WandbLogger:
    def __init__(self, run: TrackedRun) -> None:
        import wandb

        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            id=run.id,
            resume="allow",
            name=os.environ.get("WANDB_NAME", Path(run.folder).name),
            dir=os.environ.get("WANDB_DIR", run.folder),
            settings=wandb.Settings(console="off", x_disable_meta=True, x_disable_stats=True),
        )
        self._run.config.update(run.settings, allow_val_change=True)
        # W&B's own step may not go back, as an evaluation's does.
        self._run.define_metric("*", step_metric="step")

    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None:
        self._run.log(row_of(step, seconds, values))

    def close(self) -> None:
        self._run.finish()


class MlflowLogger:
    """It sends a batch about each second, since a call can take longer than a row."""

    def __init__(self, run: TrackedRun) -> None:
        import mlflow

        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
        experiment = mlflow.set_experiment(name).experiment_id
        self._client = mlflow.MlflowClient()
        if found := self._client.search_runs([experiment], f"tags.qfleet_id = '{run.id}'"):
            self._id = found[0].info.run_id
            self._client.update_run(self._id, status="RUNNING")
        else:
            made = self._client.create_run(
                experiment, tags={"qfleet_id": run.id}, run_name=Path(run.folder).name
            )
            self._id = made.info.run_id
            params = [mlflow.entities.Param(k, str(v)[:6000]) for k, v in run.settings.items()]
            self._client.log_batch(self._id, params=params)
        self._metric, self._sent = mlflow.entities.Metric, time.monotonic()
        self._unsent: list[object] = []

    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None:
        now = int(time.time() * 1000)
        for tag, value in values.items():
            self._unsent.append(self._metric(re.sub(r"[^\w./ -]", "_", tag), value, now, step))
        if time.monotonic() - self._sent > 1:
            self._send()

    def close(self) -> None:
        self._send()
        self._client.set_terminated(self._id)

    def _send(self) -> None:
        self._client.log_batch(self._id, metrics=self._unsent)
        self._unsent, self._sent = [], time.monotonic()


CLIENTS: dict[str, Callable[[TrackedRun], Logger]] = {"wandb": WandbLogger, "mlflow": MlflowLogger}

if __name__ == "__main__":
    try:
        logger = CLIENTS[sys.argv[1]](TrackedRun(*json.loads(sys.stdin.readline())))
        for line in sys.stdin:
            logger.scalars(*json.loads(line))
        logger.close()
    except Exception as error:
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))
