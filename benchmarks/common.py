"""What the benchmarks share."""

import json
import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from qfleet.machine import Machine
from qfleet.rundir import RunDir

T = TypeVar("T")

LAUNCH = [sys.executable, str(Path(__file__).parent.parent / "launch.py")]


def hardware() -> str:
    return f"{Machine.measure(Path()).cores} cores, {platform.machine()}, {platform.system()}"


def rows(run: Path) -> list[dict[str, Any]]:
    """The whole lines of a run's metrics so far."""
    path = RunDir(run).metrics
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def steps_logged(run: Path) -> int:
    return max((row["step"] for row in rows(run)), default=0)


def wait_until(condition: Callable[[], T | None], timeout: float = 120, pause: float = 0.1) -> T:
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {timeout} s")
        time.sleep(pause)
    return result
