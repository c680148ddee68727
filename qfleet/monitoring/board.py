"""Serves TensorBoard on loopback for as long as a run lasts."""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

_USUAL_PORT = 6006

# The server ends when its standard input closes, which it does however the run ends.
_SERVER = """
import os, sys
from tensorboard import program
board = program.TensorBoard()
board.configure(logdir=sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]), load_fast="false")
board.launch()
sys.stdin.read()
os._exit(0)
"""


def _free_port() -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", _USUAL_PORT))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Yields the address."""
    port = _free_port()
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _SERVER, str(folder.absolute()), str(port)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as server:
        try:
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.kill()
