"""Reads finished and unfinished runs for comparison."""

import contextlib
import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from actors.envs.spec import DEFAULT_STEP_LIMIT, EnvSpec
from qfleet.config.schema import flatten
from qfleet.errors import QfleetError
from qfleet.policy import Policy
from qfleet.reports import published
from qfleet.results import Result
from qfleet.storage.run_dir import RunDir

_MOST_POINTS = 2000  # parsed from a curve, however long the run


def _curve(lines: list[bytes], tag: str, last_step: float) -> np.ndarray:
    """[points, 3]: step, seconds, value."""
    quoted = f'"{tag}"'.encode()
    lines = [line for line in lines if quoted in line]
    points = []
    for index in np.linspace(0, len(lines) - 1, min(len(lines), _MOST_POINTS), dtype=int):
        with contextlib.suppress(ValueError, KeyError):  # a killed run can end in half a line
            row = json.loads(lines[index])
            if row["step"] <= last_step:
                points.append((row["step"], row["seconds"], row[tag]))
    return np.array(points, float).reshape(-1, 3)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=repr)


@dataclass(frozen=True)
class RunRecord:
    path: Path
    kind: str
    env: EnvSpec
    settings: dict[str, str]
    result: Result | None
    training: np.ndarray
    evaluation: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises QfleetError for a run that is damaged, or has no policy yet."""
        run = RunDir(path)
        settings, result = run.settings(), run.result()
        if not (policies := [Policy.read(each) for each in run.policies()]):
            raise QfleetError(f"{path} has no policy yet.")
        lines = run.metrics.read_bytes().splitlines() if run.metrics.exists() else []
        saved = result.steps if result else math.inf  # what was logged later will happen again
        values = {key: as_text(value) for key, value in flatten(settings.model_dump()).items()}
        if (network := policies[0].network).custom and not network.encoder:
            values["learner.encoder"] = f"the one in {path}"  # format 1 did not name it
        return cls(
            path,
            settings.kind,
            policies[0].env,
            values,
            result,
            _curve(lines, "charts/episodic_return", saved),
            _curve(lines, "eval/return", saved),
        )

    @property
    def game(self) -> str:
        """The same for every name of one environment. Format 1 knew only a factory's name."""
        is_unknown = self.env.kind == "factory" and self.env.id == self.env.name
        return f"{self.env.name} in {self.path}" if is_unknown else self.env.id

    @property
    def name(self) -> str:
        return self.game if self.env.kind == "factory" else self.env.name

    @property
    def protocol(self) -> str:
        return self.env.protocol

    @property
    def status(self) -> str:
        return self.result.status if self.result else "unfinished"

    @property
    def score(self) -> float | None:
        return self.result.eval.mean if self.result and self.result.eval else None

    @property
    def is_finished(self) -> bool:
        return self.result is not None and self.result.is_complete

    @property
    def has_reference(self) -> bool:
        """The reference scores are of whole episodes."""
        whole = (self.env.step_limit or DEFAULT_STEP_LIMIT) >= DEFAULT_STEP_LIMIT
        return self.env.kind == "atari" and whole and self.game in published.reference_scores()

    @property
    def normalised(self) -> float | None:
        return self.normalise(self.score)

    def normalise(self, score: float | None) -> float | None:
        if score is None or not self.has_reference:
            return None
        return published.normalise(self.game, score)


def read_runs(paths: list[Path]) -> tuple[list[RunRecord], list[str]]:
    """The runs in these folders, at any depth, and for each that is left out, why."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not (runs := list(_runs_in(path, seen=set()))):
            raise QfleetError(f"{path} {'holds no run' if path.exists() else 'does not exist'}.")
        found |= {run.resolve(): run for run in runs}
    records, left_out = [], []
    for run in found.values():
        try:
            records.append(RunRecord.read(run))
        except (QfleetError, OSError) as error:
            left_out.append(str(error) if str(run) in str(error) else f"{run}: {error}")
    if not records:
        raise QfleetError(left_out[0])
    return records, left_out


def _runs_in(top: Path, seen: set[str]) -> Iterator[Path]:
    for path, folders, _ in os.walk(top, followlinks=True):
        run, is_new = RunDir(path), os.path.realpath(path) not in seen
        seen.add(os.path.realpath(path))
        is_run = run.holds_run() or (run.policies() and os.path.isdir(run.checkpoints))
        if is_run and is_new:
            yield run.path
        folders[:] = sorted(folders) if is_new and not is_run else []
