"""The run folder: what is in it, and how it is read."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from learner.encoding import Encoding
from qfleet.config import layers
from qfleet.config.resolve import StoredRun
from qfleet.config.schema import Common, Settings, TabularRun
from qfleet.errors import QfleetError
from qfleet.results import Result

FORMAT = 2


def read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except OSError as error:
        raise QfleetError(f"cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise QfleetError(f"{path} is damaged ({error}).") from error
    return content


def read_rows(path: Path, having: str = "") -> list[dict[str, Any]]:
    """The whole lines of a .jsonl file, or those `having` a key. A run can end in half of one."""
    rows, quoted = [], f'"{having}"'.encode() * bool(having)
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError):
            rows += [json.loads(line)] if quoted in line else []
    return rows


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise QfleetError(f"{path} has format {version}, from a newer qfleet; upgrade to open it.")


class RunDir:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / "run.json"
        self.config = self.path / "config.yaml"
        self.summary = self.path / "summary.json"
        self.metrics = self.path / "metrics.jsonl"
        self.episodes = self.path / "episodes.jsonl"
        self.launches = self.path / "launches.jsonl"
        self.best = self.path / "best.safetensors"
        self.latest = self.path / "latest.safetensors"
        self.checkpoints = self.path / "checkpoints"
        self.error_log = self.path / "error.log"
        self.lock = self.path / ".lock"

    def holds_run(self) -> bool:
        return os.path.isfile(self.manifest) and os.path.isfile(self.config)

    def policies(self) -> list[Path]:
        """Those that exist, the latest first."""
        return [path for path in (self.latest, self.best) if os.path.exists(path)]

    def policy(self, latest: bool = False) -> Path:
        """The best one's file, unless there is only the latest."""
        self.stored()
        if not self.policies():
            raise QfleetError(f"{self.path} has no policy yet.")
        return self.latest if latest else self.policies()[-1]

    def stored(self) -> StoredRun:
        if not self.holds_run():
            what = "is not a run folder" if os.path.exists(self.path) else "does not exist"
            if self.policies():
                what = f"has lost its {self.manifest.name} or its {self.config.name}"
            raise QfleetError(f"{self.path} {what}.")
        manifest = read_json(self.manifest)
        if not isinstance(manifest, dict) or not {"qfleet_format", "kind"} <= manifest.keys():
            raise QfleetError(f"{self.path} is not a run folder.")
        check_format(manifest["qfleet_format"], self.path)
        try:
            encoding = Encoding.from_json(fields) if (fields := manifest.get("encoding")) else None
        except (AttributeError, KeyError, TypeError) as error:
            raise QfleetError(f"{self.manifest} is damaged ({error!r}).") from error
        return StoredRun(manifest["kind"], manifest.get("preset"), self.config, encoding)

    def settings(self) -> Common:
        """Read through the schema, so that a setting newer than the run has its default."""
        schema = Settings if self.stored().kind == Settings.kind else TabularRun
        return layers.validate(schema, [layers.read_layer(schema, self.config)])

    def result(self) -> Result | None:
        """None if there is no summary."""
        if not self.summary.exists():
            return None
        try:
            return Result.from_json(self.path, read_json(self.summary))
        except (AttributeError, KeyError, TypeError) as error:
            raise QfleetError(f"{self.summary} is damaged ({error!r}).") from error


def find_origin(path: str) -> StoredRun:
    folder = RunDir(path)
    folder.policy()
    return folder.stored()


def find_run(path: str) -> StoredRun | None:
    folder = RunDir(path)
    return folder.stored() if folder.holds_run() else None
