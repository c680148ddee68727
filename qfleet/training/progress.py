"""A run's live counters, its clock and its recent returns."""

import statistics
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from actors.evaluation import EvalEpisode
from qfleet.backends.protocol import Heartbeat
from qfleet.config.schema import Common
from qfleet.monitoring.display import ProgressLine
from qfleet.results import Progress
from qfleet.training.curves import ReturnCurve

_RECENT_EPISODES, _RECENT_STEPS = 100, 25_000
_SPEED_SECONDS = 10


class ProgressTracker:
    def __init__(self, settings: Common, started: float) -> None:
        """`started` is the launch's time on the monotonic clock."""
        self._settings, self._started = settings, started
        self._earlier_seconds = 0.0
        self.progress, self.rewarded = Progress(), False
        self.first_return: float | None = None  # about what random play gets
        self.first_episodes: list[EvalEpisode] = []  # that ended, if that was in this launch
        self._episodes: deque[tuple[float, int]] = deque(maxlen=_RECENT_EPISODES)
        self.curve = ReturnCurve()
        self._marks: deque[tuple[float, Progress]] = deque()

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    def add(self, heartbeat: Heartbeat) -> None:
        self.progress = heartbeat.progress
        self.rewarded |= heartbeat.rewarded
        episodes = [(each.episode_return, each.length) for each in heartbeat.episodes]
        self._episodes.extend(episodes)
        self.curve.add(heartbeat.episodes)
        if self.first_return is None:
            self.first_episodes = [EvalEpisode(0, *each, False) for each in episodes]
            self.first_return = self.mean_return

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(value for value, _ in self._recent()) if self._episodes else None

    @property
    def mean_length(self) -> float:
        return statistics.fmean(length for _, length in self._recent()) if self._episodes else 0.0

    def _recent(self) -> Iterator[tuple[float, int]]:
        """A hundred short episodes, or a dozen of Pong."""
        steps = 0
        for episode in reversed(self._episodes):
            yield episode
            if (steps := steps + episode[1]) >= _RECENT_STEPS:
                return

    def line(self, bottleneck: str = "") -> ProgressLine:
        settings, progress, now = self._settings, self.progress, self.seconds
        self._marks.append((now, progress))
        while len(self._marks) > 2 and now - self._marks[1][0] > _SPEED_SECONDS:
            self._marks.popleft()
        then, earlier = self._marks[0]
        span = max(now - then, 1e-9)
        speed = (progress.steps - earlier.steps) / span
        budgets = [
            (progress.steps, settings.steps, speed),
            (progress.episodes, settings.episodes, (progress.episodes - earlier.episodes) / span),
            (now, settings.minutes and settings.minutes * 60, 1.0),
        ]
        done = max((used / total for used, total, _ in budgets if total), default=None)
        left = [max(total - used, 0) / rate for used, total, rate in budgets if total and rate > 0]
        return ProgressLine(
            progress.steps, now, speed, self.mean_return, done, min(left, default=None), bottleneck
        )

    def state(self) -> dict[str, Any]:
        """By their names in a checkpoint."""
        return {
            "seconds": self.seconds,
            "first_score": self.first_return,
            "rewarded": self.rewarded,
            "games": list(self._episodes),
            "curve": self.curve.state(),
        }

    def restore(self, progress: Progress, state: dict[str, Any], with_clock: bool) -> None:
        """Roles that start again within one launch keep its clock: that time was spent."""
        self.progress, self.rewarded = progress, state.get("rewarded", False)
        self.first_return = state.get("first_score")
        self._episodes = deque(map(tuple, state.get("games", [])), _RECENT_EPISODES)
        unlogged = {"waiting": [], "returns": [value for value, _ in self._episodes]}
        self.curve.restore(state.get("curve", unlogged), progress.episodes)
        self._marks.clear()
        if with_clock:
            self._earlier_seconds = state.get("seconds", 0.0)
