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
from qfleet.config import layers
from qfleet.config.schema import Settings, TabularRun, flatten
from qfleet.errors import QfleetError
from qfleet.storage.run_dir import RunDir, read_json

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


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class RunRecord:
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
        kind = run.manifest()["kind"]
        schema = Settings if kind == Settings.kind else TabularRun
        # Through the schema, so that a setting newer than the run has its default.
        settings = layers.validate(schema, [layers.read_layer(schema, run.config)])
        return cls(
            path,
            kind,
            env.id,
            env.name,
            env.protocol,
            {key: _text(value) for key, value in flatten(settings.model_dump()).items()},
            read_json(run.summary) if run.summary.exists() else {"status": "unfinished"},
            _curve(lines, "charts/episodic_return"),
            _curve(lines, "eval/return"),
        )

    @property
    def score(self) -> float | None:
        evaluation = self.summary.get("eval")
        return float(evaluation["mean"]) if evaluation else None

    @property
    def is_finished(self) -> bool:
        return self.score is not None and self.summary["status"] in ("finished", "target_reached")

    @property
    def has_reference(self) -> bool:
        return self.game in reference_scores()

    @property
    def normalised(self) -> float | None:
        return self.normalise(self.score)

    def normalise(self, score: float | None) -> float | None:
        """0 is random play and 1 a human tester."""
        if score is None or not self.has_reference:
            return None
        random, human = reference_scores()[self.game]
        return (score - random) / (human - random)


def find_runs(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """The runs that have a policy, and the others. Each path is a run, or a folder of runs."""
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
    unstarted = [run for run in found.values() if not RunDir(run).has_policy()]
    if len(unstarted) == len(found):
        raise QfleetError(f"{unstarted[0]} has no policy yet.")
    return [run for run in found.values() if run not in unstarted], unstarted
