"""Serves one slot of a sweep: it reads a run from its input, and answers with the exit status.

Each run is a fork, so it has a process of its own and yet need not import PyTorch again. It saves
and stops at an empty line, or when the input closes, as it does when the sweep dies.
"""

import base64
import contextlib
import importlib
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator

import numpy as np

from qfleet import cli
from qfleet.storage.claim import wait_until_free
from qfleet.storage.run_dir import RunDir
from qfleet.sweeps.slot import Request


def _stop_at_any_input() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _run(request: Request) -> None:
    with open(request.log, "ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    threading.Thread(target=_stop_at_any_input, daemon=True).start()
    np.random.seed()  # noqa: NPY002  (or environments that draw from it would all draw the same)
    # The run of a sweep that was just killed may still be saving.
    wait_until_free(RunDir(request.flags[-1].removeprefix("--run-dir=")))
    sys.argv = ["qfleet", *request.flags]
    cli.main(pickle.loads(request.code))


def _lines() -> Iterator[bytes]:
    """Without reading ahead, since what follows a run's line is for that run."""
    with open(0, "rb", buffering=0, closefd=False) as unbuffered:
        yield from unbuffered


if __name__ == "__main__":
    for line in filter(bytes.strip, _lines()):
        request: Request = pickle.loads(base64.b64decode(line))
        for module in request.imports if sys.platform == "linux" else ():  # macOS's may not fork
            importlib.import_module(module)
        if not (child := os.fork()):
            _run(request)
            break
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with contextlib.suppress(BrokenPipeError):
            os.write(1, b"%d\n" % status)
