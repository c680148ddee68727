"""Sends a run's metrics to W&B or MLflow. Each client runs in a process of its own, so that no
fault or wait of its can reach the run."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

_CLOSING_SECONDS = 30
_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}


class TrackedRun(NamedTuple):
    id: str  # the same at each launch
    folder: str
    settings: dict[str, Any]


class TrackerLogger:
    def __init__(self, tracker: str, run: TrackedRun, warn: Callable[[str], None]) -> None:
        self._tracker, self._warn, self._has_failed = tracker, warn, False
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        self._client = subprocess.Popen(
            [sys.executable, "-P", "-m", "qfleet.monitoring.tracker_clients", tracker],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._said,
            env=_NO_TELEMETRY | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the driver
        )
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._messages.put(run)
        threading.Thread(target=self._send, daemon=True).start()

    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None:
        if self._client.poll() is None:
            self._messages.put((step, seconds, values))
        else:
            self._fail()

    def close(self) -> None:
        self._messages.put(None)
        try:
            if self._client.wait(_CLOSING_SECONDS):
                self._fail()
        except subprocess.TimeoutExpired:
            self._client.kill()
            self._client.wait()
            self._fail(f"it was still busy {_CLOSING_SECONDS} s after the run")
        self._said.close()

    def _send(self) -> None:
        assert self._client.stdin
        with contextlib.suppress(OSError), self._client.stdin as pipe:
            for message in iter(self._messages.get, None):
                pipe.write(json.dumps(message, default=repr).encode() + b"\n")
                pipe.flush()

    def _fail(self, cause: str = "") -> None:
        if not self._has_failed:
            self._has_failed = True
            self._said.seek(0)
            said = self._said.read().decode(errors="replace").strip().splitlines()
            cause = cause or (said[-1] if said else "its process ended")
            self._warn(f"Warning: {self._tracker} misses some of this run's metrics: {cause}")
