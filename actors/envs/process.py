"""An object in a process of its own, which ends when its parent does.

Python's multiprocessing, and so gymnasium's AsyncVectorEnv, would either fork a Ray worker or run
the user's script again.
"""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from actors.envs.faults import as_env_error
from actors.envs.spec import EnvError

_CLOSING_SECONDS = 5


class Crashed(SystemExit):
    """Unless it is caught, it ends this process too, as the same crash in here would have."""


class Process:
    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        """`make` returns the object, which has a `close`."""
        pickled, self._name = cloudpickle.dumps(make), name
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), name],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,  # Ctrl-C is for the driver
            )
        self._pipe.send_bytes(pickled)
        self._unanswered = 0

    def ask(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # the answer says why
            self._pipe.send((method, arguments))
        self._unanswered += 1

    def answer(self) -> Any:
        """To the last question. Raises EnvError or Crashed."""
        try:
            while self._unanswered:
                reply, self._unanswered = self._pipe.recv(), self._unanswered - 1
                if isinstance(reply, EnvError):
                    raise reply
        except (EOFError, OSError):
            raise Crashed(f"{self._name} crashed, with status {self._child.wait()}") from None
        return reply

    def end(self) -> None:
        self._pipe.close()

    def join(self) -> None:
        self.end()
        self._child.communicate()


def _serve(pipe: Connection, name: str) -> None:
    try:
        with as_env_error(f"{name} raised"):
            served = cloudpickle.loads(pipe.recv_bytes())()
        with contextlib.closing(served):
            while True:
                method, arguments = pipe.recv()
                pipe.send(getattr(served, method)(*arguments))
    except EnvError as error:
        pipe.send(error)


def _end_with_parent() -> None:
    """Even if the object hangs."""
    os.read(sys.stdin.fileno(), 1)
    time.sleep(_CLOSING_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, OSError):  # the parent has gone
        _serve(Connection(int(sys.argv[1])), sys.argv[2])
