"""One run of a sweep. It saves and stops when its input closes, as when the sweep dies."""

import os
import signal
import sys
import threading

from qfleet import cli
from qfleet.storage.claim import wait_until_free
from qfleet.storage.run_dir import RunDir


def _stop_at_end_of_input() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
    # The run of a sweep that was just killed may still be saving.
    wait_until_free(RunDir(sys.argv[-1].removeprefix("--run-dir=")))
    cli.main()
