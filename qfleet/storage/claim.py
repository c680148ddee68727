"""The right to write a run folder, which one process has at a time."""

import contextlib
import dataclasses
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from learner.encoding import Encoding
from qfleet.config.schema import LAUNCH, Common
from qfleet.config.textfiles import as_yaml
from qfleet.errors import QfleetError, RunFailed
from qfleet.storage.outputs import PARTIAL, replacing
from qfleet.storage.run_dir import FORMAT, RunDir


class Claim:
    def __init__(self, folder: RunDir) -> None:
        self.folder, self.has_written = folder, False
        self._lock = folder.lock.stat()  # it is open, so no other file can get its inode
        self._is_run = folder.holds_run()

    def check(self) -> None:
        """Raises RunFailed if the folder at our path is no longer the one that we claimed."""
        with contextlib.suppress(OSError):
            emptied = self._is_run and not self.folder.manifest.exists()
            if os.path.samestat(self._lock, self.folder.lock.stat()) and not emptied:
                return
        raise RunFailed(
            f"{self.folder.path} was deleted, moved or replaced while this run was training in it."
        )

    def write(self, path: Path, data: bytes) -> None:
        self.check()
        self.has_written = True
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(data)
            self.check()

    def write_json(self, path: Path, content: dict[str, Any]) -> None:
        self.write(path, (json.dumps(content, indent=2) + "\n").encode())

    def write_settings(self, settings: Common, preset: str, encoding: Encoding | None) -> None:
        """The manifest comes last, and makes a new folder a run."""
        kept = settings.model_dump(exclude=set(LAUNCH))
        self.write(self.folder.config, as_yaml(kept).encode())
        if not self._is_run:
            manifest = {
                "qfleet_format": FORMAT,
                "kind": settings.kind,
                "preset": preset,
                "encoding": encoding and dataclasses.asdict(encoding),
            }
            self.write_json(self.folder.manifest, manifest)
            self._is_run = True


@contextlib.contextmanager
def claiming(settings: Common) -> Iterator[Claim]:
    """The folder asked for, or a new one under runs/. If nothing is written, no trace is left."""
    made: list[Path] = []  # folders, the outermost first
    try:
        folder = _make_folder(settings, made)
        if not (folder.holds_run() or _is_unborn(folder)):
            raise QfleetError(f"{folder.path} is not empty and holds no run; choose another.")
        had_lock = folder.lock.exists()
        lock = filelock.FileLock(folder.lock, blocking=False)
        lock.acquire()
    except filelock.Timeout:
        raise QfleetError(f"another process is training in {folder.path}.") from None
    except OSError as error:
        place = settings.run_dir or "runs"
        raise QfleetError(f"cannot write the run folder {place}: {error.strerror}.") from error
    claim = Claim(folder)
    try:
        yield claim
    finally:
        if not (claim.has_written or had_lock):
            with contextlib.suppress(OSError, RunFailed):
                claim.check()
                folder.lock.unlink()
                for path in reversed(made):
                    path.rmdir()
        lock.release()


def wait_until_free(folder: RunDir) -> None:
    """For a minute at most; `claiming` refuses if that was not enough."""
    if folder.lock.exists():
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(folder.lock, timeout=60):
            pass


def _make_folder(settings: Common, made: list[Path]) -> RunDir:
    name = re.sub(r"\W+", "-", settings.env).strip("-") + time.strftime("-%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        folder = RunDir(settings.run_dir or Path("runs", name + f"-{attempt}" * (attempt > 1)))
        made[:] = [p for p in (*reversed(folder.path.parents), folder.path) if not p.exists()]
        with contextlib.suppress(*[] if settings.run_dir else [FileExistsError]):
            folder.path.mkdir(parents=True, exist_ok=bool(settings.run_dir))
            break
    return folder


def _is_unborn(folder: RunDir) -> bool:
    """Empty, or left by a run that died in its first writes. The lock comes before those."""
    names = {path.name.removesuffix(PARTIAL) for path in folder.path.iterdir()}
    first_files = {folder.lock.name, folder.config.name, folder.manifest.name}
    return not names or (folder.lock.name in names and names <= first_files)
