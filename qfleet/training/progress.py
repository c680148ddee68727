"""A run's counters, and its budget."""

import statistics
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from qfleet.config.schema import Common
from qfleet.monitoring.display import ProgressLine

_RECENT_GAMES, _RECENT_STEPS = 100, 25_000
_SPEED_SECONDS = 10


class ProgressTracker:
    def __init__(self, settings: Common, started: float) -> None:
        """`started` is the launch's time on the monotonic clock."""
        self._settings, self._started = settings, started
        self.steps = self.episodes = 0
        self.first_score: float | None = None  # about what random play gets
        self.rewarded = False
        self._earlier_seconds = 0.0
        self._games: deque[tuple[float, int]] = deque(maxlen=_RECENT_GAMES)
        self._unlogged: list[tuple[float, int]] = []
        self._marks: deque[tuple[float, int, int]] = deque()

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    def add(self, games: Iterable[tuple[float, int]]) -> None:
        """Each is a score and a length."""
        games = list(games)
        self._games.extend(games)
        self._unlogged += games
        self.episodes += len(games)
        if self.first_score is None and games:
            self.first_score = self.score

    @property
    def score(self) -> float | None:
        """The mean of the last games."""
        return statistics.fmean(score for score, _ in self._recent()) if self._games else None

    @property
    def length(self) -> float:
        return statistics.fmean(length for _, length in self._recent()) if self._games else 0.0

    def _recent(self) -> Iterator[tuple[float, int]]:
        """A hundred short games, or a dozen of Pong."""
        steps = 0
        for game in reversed(self._games):
            yield game
            if (steps := steps + game[1]) >= _RECENT_STEPS:
                return

    def spent(self) -> bool:
        """Whether the minutes or the episodes are used up. Steps are for the caller to count."""
        minutes, episodes = self._settings.minutes, self._settings.episodes
        return bool(minutes and self.seconds >= minutes * 60) or bool(
            episodes and self.episodes >= episodes
        )

    def glance(self, bottleneck: str = "") -> ProgressLine:
        settings, now = self._settings, self.seconds
        self._marks.append((now, self.steps, self.episodes))
        while len(self._marks) > 2 and now - self._marks[1][0] > _SPEED_SECONDS:
            self._marks.popleft()
        then, steps, episodes = self._marks[0]
        span = max(now - then, 1e-9)
        speed = (self.steps - steps) / span
        budgets = [
            (self.steps, settings.steps, speed),
            (self.episodes, settings.episodes, (self.episodes - episodes) / span),
            (now, settings.minutes and settings.minutes * 60, 1.0),
        ]
        done = max((used / total for used, total, _ in budgets if total), default=None)
        left = [max(total - used, 0) / rate for used, total, rate in budgets if total and rate > 0]
        return ProgressLine(
            self.steps, now, speed, self.score, done, min(left, default=None), bottleneck
        )

    def charts(self) -> dict[str, float]:
        """The games that ended since the last call."""
        games, self._unlogged = self._unlogged, []
        if not games:
            return {}
        return {
            "charts/episodic_return": statistics.fmean(score for score, _ in games),
            "charts/episodic_length": statistics.fmean(length for _, length in games),
            "charts/return_last_100": statistics.fmean(score for score, _ in self._games),
            "charts/episodes": self.episodes,
        }

    def state(self) -> dict[str, Any]:
        counters = ("episodes", "seconds", "first_score", "rewarded")
        return {name: getattr(self, name) for name in counters} | {"games": list(self._games)}

    def restore(self, state: dict[str, Any], with_clock: bool) -> None:
        """A fleet that starts again within one launch keeps its clock: that time was spent."""
        self.episodes = state.get("episodes", 0)
        self.first_score, self.rewarded = state.get("first_score"), state.get("rewarded", False)
        self._games = deque(map(tuple, state.get("games", [])), _RECENT_GAMES)
        self._unlogged.clear()
        self._marks.clear()
        if with_clock:
            self._earlier_seconds = state.get("seconds", 0.0)
