"""The sweep's end of a process that trains one run after another."""

import base64
import contextlib
import os
import pickle
import select
import subprocess
import sys
from typing import NamedTuple

from qfleet.backends import runtime


class Request(NamedTuple):
    flags: list[str]  # the last is --run-dir
    code: bytes  # the sweep's own callables, which no flag can name
    log: str
    imports: list[str]  # of ours, that the next runs will need too


class Slot:
    def __init__(self, environment: dict[str, str]) -> None:
        # -P keeps the user's folder from the front of the path, where it could shadow our packages.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "qfleet.cli.sweep_child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | runtime.import_path() | environment,
            start_new_session=True,
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def start(self, request: Request) -> None:
        self._send(base64.b64encode(pickle.dumps(request)))

    def stop(self) -> None:
        self._send(b"")

    def status(self) -> int | None:
        """Of the run, once it has ended."""
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], 0)[0]:
            return None
        return int(self._process.stdout.readline() or self._process.wait() or -1)

    def close(self) -> None:
        """Waits for the run to save."""
        self._process.communicate()

    def _send(self, line: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # `status` will tell
            self._process.stdin.write(line + b"\n")
            self._process.stdin.flush()
