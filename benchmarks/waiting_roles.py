"""Actors and a learner that do no work, and only wait for the time that it would take."""

import dataclasses
import itertools
import time
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from actors.collector import ActorStats, CollectorPlan
from learner.plan import TrainerPlan
from learner.spec import Weights, policy_weights
from learner.stats import LearnerStats
from replay.batch import Batches, PriorityUpdate
from replay.chunk import Chunk

_CALLS_A_CHUNK = 4


@dataclass(frozen=True)
class WaitingActors(CollectorPlan):
    chunks: tuple[Chunk, ...] = ()
    step_seconds: float = 0

    def start(self, index: int, actors: int, steps: int) -> Any:
        return _Actor(self)


class _Actor:
    def __init__(self, plan: WaitingActors) -> None:
        self._chunks, self._step_seconds = itertools.cycle(plan.chunks), plan.step_seconds
        self._chunk, self._calls, self._owed = next(self._chunks), 0, 0.0
        self.version = 0

    def step(self, steps: int) -> Chunk | None:
        """A sleep that lasts too long shortens the next."""
        self._owed += len(self._chunk) * self._step_seconds / _CALLS_A_CHUNK
        started = time.perf_counter()
        time.sleep(max(self._owed, 0))
        self._owed -= time.perf_counter() - started
        self._calls += 1
        if self._calls % _CALLS_A_CHUNK:
            return None
        chunk, self._chunk = self._chunk, next(self._chunks)
        return chunk

    def prepare(self) -> None:
        pass

    def load(self, weights: Weights, version: int) -> None:
        self.version = version

    def stats(self) -> ActorStats:
        return ActorStats(rewarded=True, version=self.version)


@dataclass(frozen=True)
class WaitingLearner(TrainerPlan):
    state: Weights = dataclasses.field(default_factory=dict)
    host_seconds: float = 0  # of a sample, as is the next
    device_seconds: float = 0

    def start(self, device: str, threads: int, group: Any = None) -> Any:
        return _Learner(self)


class _Learner:
    def __init__(self, plan: WaitingLearner) -> None:
        self._plan, self.updates, self.samples, self._published = plan, 0, 0, 0
        self._weights, self._device_free = policy_weights(plan.state), 0.0
        self._rng = np.random.default_rng(0)
        self.cache = SimpleNamespace(slots=plan.buffer_frames)
        self.optimiser = SimpleNamespace(prepare=lambda: None)
        self.ema = SimpleNamespace(weights=lambda: self._weights)

    def describe(self) -> str:
        return "simulated"

    def begin(self, batches: Batches) -> tuple[np.ndarray, float]:
        ids = batches.ids.flatten()
        self._device_free = max(self._device_free, time.monotonic())
        self._device_free += len(ids) * self._plan.device_seconds
        time.sleep(len(ids) * self._plan.host_seconds)
        self.updates, self.samples = self.updates + len(batches.ids), self.samples + len(ids)
        return ids, self._device_free

    def finish(self, pending: tuple[np.ndarray, float]) -> PriorityUpdate:
        ids, done = pending
        time.sleep(max(done - time.monotonic(), 0))
        return PriorityUpdate(ids, self._rng.exponential(size=len(ids)))

    def new_weights(self) -> Any:
        if self.updates - self._published < self._plan.settings.publish_period:
            return None
        self._published = self.updates
        weights = SimpleNamespace(done=lambda: True, result=lambda: self._weights)
        return SimpleNamespace(version=self.updates, weights=weights)

    def stats(self) -> LearnerStats:
        return LearnerStats(self.updates, self.samples)

    def state(self) -> Weights:
        counts = {"updates": np.array(self.updates), "samples": np.array(self.samples)}
        return self._plan.state | counts
