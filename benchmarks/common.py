"""What the benchmarks share."""

import platform
import sys
from pathlib import Path

from qfleet.machine import Machine

LAUNCH = [sys.executable, str(Path(__file__).parent.parent / "launch.py")]


def hardware() -> str:
    return f"{Machine.measure(Path()).cores} cores, {platform.machine()}, {platform.system()}"
