"""The run folder: what is in it, and who may write it."""

import contextlib
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import filelock
import yaml

from qfleet.config.schema import LAUNCH, Common
from qfleet.errors import QfleetError
from qfleet.storage.outputs import PARTIAL, write_atomically

FORMAT = 1


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, (json.dumps(content, indent=2) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise QfleetError(f"cannot read {path}: {error}") from error
    return content


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise QfleetError(f"{path} has format {version}, from a newer qfleet; upgrade to open it.")


class RunDir:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.summary = self.path / "summary.json"
        self.metrics = self.path / "metrics.jsonl"
        self.best = self.path / "best.safetensors"
        self.latest = self.path / "latest.safetensors"
        self.checkpoints = self.path / "checkpoints"
        self._manifest = self.path / "run.json"
        self._lock = self.path / ".lock"

    @classmethod
    def choose(cls, settings: Common) -> Self:
        """The folder asked for, or a new one under runs/."""
        if settings.run_dir:
            return cls(settings.run_dir)
        name = re.sub(r"\W+", "-", settings.env).strip("-") + time.strftime("-%Y%m%d-%H%M%S")
        with _writing(Path("runs")):
            Path("runs").mkdir(exist_ok=True)
            for attempt in itertools.count(1):
                path = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
                with contextlib.suppress(FileExistsError):
                    path.mkdir()
                    break
        return cls(path)

    def holds_run(self) -> bool:
        return os.path.isfile(self._manifest) and os.path.isfile(self.config)

    def has_policy(self) -> bool:
        return self.latest.exists() or self.best.exists()

    def wait_until_free(self) -> None:
        """For a minute at most; `claim` refuses if that was not enough."""
        if self.holds_run():
            with contextlib.suppress(filelock.Timeout), filelock.FileLock(self._lock, timeout=60):
                pass

    def manifest(self) -> dict[str, Any]:
        if not self.holds_run():
            what = "is not a run folder" if os.path.exists(self.path) else "does not exist"
            raise QfleetError(f"{self.path} {what}.")
        manifest = read_json(self._manifest)
        if not isinstance(manifest, dict) or "qfleet_format" not in manifest:
            raise QfleetError(f"{self.path} is not a run folder.")
        check_format(manifest["qfleet_format"], self.path)
        return manifest

    @contextlib.contextmanager
    def claim(self, settings: Common, preset: str) -> Iterator[None]:
        """Become the only writer of this run, and record its settings."""
        lock = filelock.FileLock(self._lock, blocking=False)
        with _writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            # The lock comes first, so a folder that has it was ours even if we died right then.
            if any(self.path.iterdir()) and not self.holds_run() and not self._is_stillborn():
                raise QfleetError(f"{self.path} is not empty and holds no run; choose another.")
            try:
                lock.acquire()
            except filelock.Timeout:
                raise QfleetError(f"another process is training in {self.path}.") from None
        try:
            with _writing(self.path):
                known, kept = self.holds_run(), settings.model_dump(exclude=set(LAUNCH))
                write_atomically(self.config, yaml.safe_dump(kept, sort_keys=False).encode())
                if not known:
                    manifest = {"qfleet_format": FORMAT, "kind": settings.kind, "preset": preset}
                    write_json(self._manifest, manifest)
            yield
        finally:
            lock.release()

    def _is_stillborn(self) -> bool:
        names = {path.name.removesuffix(PARTIAL) for path in self.path.iterdir()}
        first_files = {self._lock.name, self.config.name, self._manifest.name}
        return self._lock.name in names and names <= first_files


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise QfleetError(f"cannot write the run folder {path}: {error.strerror}.") from error
