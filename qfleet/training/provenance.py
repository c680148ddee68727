"""What a launch records of itself, so that a result can be traced. It reads no variable of the
environment."""

import contextlib
import datetime
import importlib.metadata
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from qfleet.planning.machine import Machine, processor
from qfleet.version import __version__

_SECRET = re.compile(r"token|secret|passw|credential|(?<![a-z])(api.?)?key(?![a-z])", re.IGNORECASE)
_HIDDEN = "<hidden>"


def describe_launch(step: int, roles: dict[str, str]) -> dict[str, Any]:
    machine = Machine.measure(Path())
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "step": step,
        "qfleet": __version__,
        "python": platform.python_version(),
        "command": without_secrets(sys.argv),
        "git": _commit(),
        "hardware": {
            "system": f"{platform.system()} {platform.release()} {platform.machine()}",
            "processor": processor(),
            "cores": machine.cores,
            "free_memory": machine.memory,
        }
        | {role.lower(): text for role, text in roles.items()},
        "packages": _packages(),
    }


def without_secrets(words: list[str]) -> list[str]:
    """Hides the value of whatever is named like one, and a URL's login."""
    kept, is_secret = [], False
    for word in words:
        if is_secret and not word.startswith("-"):
            kept.append(_HIDDEN)
            is_secret = False
            continue
        named = _SECRET.search(word)
        equals = word.find("=", named.end()) if named else -1
        is_secret = bool(named) and equals < 0 and word.startswith("-")
        word = word if equals < 0 else f"{word[:equals]}={_HIDDEN}"
        kept.append(re.sub(r"(?<=://)[^/@\s]+@", f"{_HIDDEN}@", word))
    return kept


def _commit() -> str | None:
    """Of the current folder, with "-dirty" after it if tracked files have changed."""
    command = [
        "git",
        "--no-optional-locks",
        "describe",
        "--always",
        "--dirty",
        "--abbrev=40",
        "--exclude=*",
    ]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, text=True, timeout=3, check=True)
        return done.stdout.strip()
    return None


def _packages() -> dict[str, str]:
    """By pattern, since parsing every package's whole description would delay the start."""
    found: dict[str, str] = {}
    for package in importlib.metadata.distributions():
        text = package.read_text("METADATA") or package.read_text("PKG-INFO") or ""
        name, version = (re.search(f"^{key}: (.*)", text, re.M) for key in ("Name", "Version"))
        if name and version:
            found.setdefault(name[1], version[1])
    return dict(sorted(found.items()))
