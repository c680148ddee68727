"""Turns the roles' reports into metrics, and into words for what holds a run back."""

import statistics
from collections import defaultdict

from learner.settings import HEADS
from qfleet.backends.protocol import Heartbeat
from qfleet.config.schema import Settings

_SMOOTHING = 0.1
_CRAMPED = 0.85


class Diagnostics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._readings: dict[str, list[float]] = defaultdict(list)
        self._last: Heartbeat | None = None
        self._lead = 0.0  # how much more the actors wait than the learner, lately

    def add(self, heartbeat: Heartbeat) -> None:
        learner, readings = heartbeat.learner, self._readings
        self._last = heartbeat
        for name, value in learner.metrics.items():
            readings[f"losses/{name}"].append(value)
        for actor in heartbeat.actors:
            readings["charts/epsilon"].append(actor.epsilon)
            readings["fleet/weight_staleness"].append(max(learner.updates - actor.version, 0))
        if heartbeat.replay_waited is not None:
            readings["waiting/replay"].append(heartbeat.replay_waited)
            readings["waiting/learner"].append(learner.waited)
            for actor in heartbeat.actors:
                readings["waiting/actors"].append(actor.waited)
                self._lead += _SMOOTHING * (actor.waited - learner.waited - self._lead)

    def read(self) -> dict[str, float]:
        """The means since the last reading."""
        values = {tag: statistics.fmean(numbers) for tag, numbers in self._readings.items()}
        self._readings.clear()
        if self._last:
            replay = self._last.replay
            values |= {
                "replay/transitions": replay.transitions,
                "replay/megabytes": replay.nbytes / 1e6,
            }
            if (trained_steps := replay.steps - self._settings.replay.warmup) > 0:
                values["replay/ratio"] = self._last.learner.samples / trained_steps
        return values

    def bottleneck(self, rewarded: bool) -> str:
        if self._last is None or not self._last.learner.updates:
            return "warming up"
        if not rewarded:
            return "no reward seen yet, so there is nothing to learn from"
        learner, q_value = (
            self._settings.learner,
            abs(self._last.learner.metrics.get("q_values", 0)),
        )
        if HEADS.get(learner.loss) == "histogram" and q_value > _CRAMPED * learner.max_value:
            return "values are near learner.max_value, past which they are clipped"
        if self._settings.deterministic:
            return ""
        return "held back by the learner" if self._lead >= 0 else "held back by the actors"
