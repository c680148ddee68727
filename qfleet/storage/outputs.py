"""Files that are written whole or not at all, and checks of where the user wants them."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from qfleet.errors import QfleetError

PARTIAL = ".partial"


def checked(path: Path, *suffixes: str) -> Path:
    """Refuse, before any work, a file that could not be written."""
    path = path.expanduser()
    if path.suffix.lower() not in suffixes:
        raise QfleetError(f"{path} should end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise QfleetError(f"{path} is a folder.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise QfleetError(f"cannot write {path}: {error.strerror}.") from error
    if not os.access(path.parent, os.W_OK):
        raise QfleetError(f"cannot write {path}: its folder is read-only.")
    return path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to fill. A crash or a full disk leaves the old one or the whole new one."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(data)
