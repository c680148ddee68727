"""Writes a run's measurements, as one curve over all launches, and hands them to its loggers."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from qfleet.monitoring.events import EVENT_FILES, TensorBoardLogger
from qfleet.monitoring.loggers import Logger, row_of
from qfleet.storage.run_dir import RunDir
from replay.chunk import Episode


class Metrics:
    def __init__(self, run: RunDir, keep: dict[str, int], loggers: Sequence[Logger]) -> None:
        """`keep` is a checkpoint's `sizes`. What was logged after it is about to happen again."""
        self._run = run
        for path in self._paths():
            if path.name in keep:
                os.truncate(path, min(keep[path.name], path.stat().st_size))
            else:
                path.unlink()
        self._rows = run.metrics.open("ab", buffering=0)
        self._episodes = run.episodes.open("ab", buffering=0)
        self.board = TensorBoardLogger(run.path)
        self._loggers = [self.board, *loggers]

    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None:
        self._rows.write(_line(row_of(step, seconds, values)))
        for logger in self._loggers:
            logger.scalars(step, seconds, values)

    def episodes(self, episodes: Iterable[Episode]) -> None:
        rows = (
            {"step": each.end, "return": each.episode_return, "length": each.length}
            | {f"info/{key}": value for key, value in each.info}
            for each in episodes
        )
        self._episodes.write(b"".join(map(_line, rows)))

    def sizes(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in self._paths()}

    def close(self) -> None:
        for each in (self._rows, self._episodes, self.board):
            each.close()

    def _paths(self) -> list[Path]:
        patterns = self._run.metrics.name, self._run.episodes.name, EVENT_FILES
        return [path for pattern in patterns for path in self._run.path.glob(pattern)]


def _line(row: dict[str, float]) -> bytes:
    return json.dumps(row).encode() + b"\n"
