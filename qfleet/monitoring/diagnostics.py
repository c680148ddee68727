"""Turns the roles' stats into metrics, and into words for what holds a run back."""

import statistics
from collections import defaultdict

from actors.collector import ActorStats
from learner.stats import LearnerStats
from qfleet.config.schema import Settings
from replay.store import ReplayStatus

_SMOOTHING = 0.1
_CRAMPED = 0.85


class Diagnostics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._readings: dict[str, list[float]] = defaultdict(list)
        self._replay, self._learner = ReplayStatus(), LearnerStats()
        self._lead = 0.0  # how much more the actors wait than the learner, lately

    def add(
        self,
        replay: ReplayStatus,
        learner: LearnerStats,
        actors: list[ActorStats],
        replay_waited: float | None = None,
    ) -> None:
        """`replay_waited` is a share of its time, or None where roles take turns."""
        readings, self._replay, self._learner = self._readings, replay, learner
        for name, value in learner.metrics.items():
            readings[f"losses/{name}"].append(value)
        for actor in actors:
            readings["charts/epsilon"].append(actor.epsilon)
            readings["fleet/weight_staleness"].append(max(learner.updates - actor.version, 0))
        if replay_waited is not None:
            readings["waiting/replay"].append(replay_waited)
            readings["waiting/learner"].append(learner.waited)
            for actor in actors:
                readings["waiting/actors"].append(actor.waited)
                self._lead += _SMOOTHING * (actor.waited - learner.waited - self._lead)

    def read(self) -> dict[str, float]:
        """The means since the last reading."""
        values = {tag: statistics.fmean(numbers) for tag, numbers in self._readings.items()}
        self._readings.clear()
        replay = self._replay
        values["replay/transitions"] = replay.transitions
        values["replay/megabytes"] = replay.nbytes / 1e6
        if (trained_steps := replay.steps - self._settings.replay.warmup) > 0:
            values["replay/ratio"] = self._learner.samples / trained_steps
        return values

    def bottleneck(self) -> str:
        if not self._learner.updates:
            return "warming up"
        learner, q_value = self._settings.learner, abs(self._learner.metrics.get("q_values", 0))
        if learner.head_kind == "histogram" and q_value > _CRAMPED * learner.max_value:
            return "values are near learner.max_value, past which they are clipped"
        if self._settings.deterministic:
            return ""
        return "held back by the learner" if self._lead >= 0 else "held back by the actors"
