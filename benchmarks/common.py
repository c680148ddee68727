"""What the benchmarks share."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from learner.hardware import has_bf16
from qfleet.planning.machine import Machine, processor
from qfleet.storage.run_dir import RunDir, read_rows

ROOT = Path(__file__).parent.parent
LAUNCH = [sys.executable, str(ROOT / "launch.py")]
_SETTLE_SECONDS = 6


def hardware() -> str:
    bf16 = "bf16" if has_bf16("cpu") else "no bf16"
    return f"{Machine.measure(Path()).cores} cores of {processor()}, {bf16}, {platform.system()}"


def use_stand_in() -> None:
    """Give the processes started from now on the tests' stand-in for a GPU."""
    folder = str(ROOT / "tests/standin")
    for name in ("PYTHONPATH", "PATH"):
        os.environ[name] = os.pathsep.join(filter(None, [folder, os.environ.get(name)]))


def memory(pid: int) -> int:
    """Of a process and all below it, with shared pages counted once."""
    top = psutil.Process(pid)
    sizes = [each.memory_full_info() for each in (top, *top.children(recursive=True))]
    return sum(getattr(size, "pss", size.uss) for size in sizes)  # macOS has no pss


def rows(run: Path) -> list[dict[str, Any]]:
    return read_rows(RunDir(run).metrics)


def steps_logged(run: Path) -> int:
    return max((row["step"] for row in rows(run)), default=0)


def wait_until[T](condition: Callable[[], T | None], timeout: float = 120, pause: float = 0.1) -> T:
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {timeout} s")
        time.sleep(pause)
    return result


class Measured(NamedTuple):
    speed: float  # steps/s
    memory: float  # bytes


def watch(
    command: list[str], log: Path, steps: Callable[[], int], warmup: int, seconds: float
) -> Measured:
    """Run a trainer, and time it for `seconds` from a little after its warm-up."""
    with log.open("w") as out, subprocess.Popen(command, stdout=out, cwd=ROOT) as process:
        try:
            wait_until(lambda: process.poll() is not None or steps() > warmup)
            time.sleep(_SETTLE_SECONDS)
            marks, end = [(time.monotonic(), steps())], time.monotonic() + seconds
            while marks[-1][0] < end and process.poll() is None:
                time.sleep(0.25)
                marks.append((time.monotonic(), steps()))
            if process.poll() is not None:
                raise SystemExit(f"{' '.join(command)} ended early")
            times, counts = np.transpose(marks)
            return Measured(np.polyfit(times, counts, 1)[0], memory(process.pid))
        finally:
            process.terminate()
