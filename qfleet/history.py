"""Reads finished and unfinished runs for comparison."""

import contextlib
import csv
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from qfleet import api
from qfleet.errors import QfleetError
from qfleet.rundir import RunDir, read_json
from qfleet.textfiles import read_yaml

_MOST_POINTS = 2000  # parsed from a curve, however long the run


@functools.cache
def reference_scores() -> dict[str, tuple[float, float]]:
    """Random and human scores by ROM, as listed by DeepMind's DQN Zoo, with no-op starts."""
    with Path(__file__).with_name("atari_reference_scores.csv").open() as file:
        return {
            row["game"]: (float(row["random"]), float(row["human"])) for row in csv.DictReader(file)
        }


def _curve(lines: list[bytes], tag: str) -> np.ndarray:
    """[points, 3]: step, seconds, value."""
    quoted = f'"{tag}"'.encode()
    lines = [line for line in lines if quoted in line]
    points = []
    for index in np.linspace(0, len(lines) - 1, min(len(lines), _MOST_POINTS), dtype=int):
        with contextlib.suppress(ValueError):  # a run that was killed can end in half a line
            row = json.loads(lines[index])
            points.append((row["step"], row["seconds"], row[tag]))
    return np.array(points, float).reshape(-1, 3)


@dataclass(frozen=True)
class History:
    path: Path
    kind: str
    game: str  # the same for every name of one environment
    name: str
    protocol: str
    settings: dict[str, str]
    summary: dict[str, Any]
    training: np.ndarray
    evaluation: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Self:
        run, env = RunDir(path), api.load(path, latest=True).env
        lines = run.metrics.read_bytes().splitlines() if run.metrics.exists() else []
        return cls(
            path,
            run.manifest()["kind"],
            env.id,
            env.name,
            env.protocol,
            {key: value for key, (value, _) in read_yaml(run.config).items()},
            read_json(run.summary) if run.summary.exists() else {"status": "unfinished"},
            _curve(lines, "charts/episodic_return"),
            _curve(lines, "eval/return"),
        )

    @property
    def score(self) -> float | None:
        evaluation = self.summary.get("eval")
        return float(evaluation["mean"]) if evaluation else None

    def normalised(self, score: float) -> float | None:
        """0 is random play and 1 a human tester."""
        if self.game not in reference_scores():
            return None
        random, human = reference_scores()[self.game]
        return (score - random) / (human - random)


def find_runs(paths: list[Path]) -> list[Path]:
    """Each path is a run, or a folder of runs. One named twice counts once."""
    found: dict[Path, Path] = {}
    for path in paths:
        runs = (
            [path]
            if RunDir(path).holds_run()
            else [p for p in sorted(path.glob("*")) if RunDir(p).holds_run()]
        )
        if not runs:
            raise QfleetError(f"{path} {'holds no run' if path.exists() else 'does not exist'}.")
        found |= {run.resolve(): run for run in runs}
    return list(found.values())
