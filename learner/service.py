"""A trainer as a Ray actor: it trains on one reply from the replay while the next is on its way."""

import math
import time
import warnings
from collections import deque
from typing import Any

import ray

from learner.hardware import has_gpu, use_threads
from learner.spec import TrainerPlan, Weights
from learner.stats import LearnerStats
from replay.batch import PriorityUpdate
from replay.service import Published


class LearnerService:
    def __init__(
        self,
        plan: TrainerPlan,
        device: str,
        threads: int,
        replay: Any,
        state: Weights | None,
    ) -> None:
        from learner.accel.threads import (
            Helpers,  # these import torch, which the driver does without
        )
        from learner.trainer import Pending, Trainer

        # Batches are read-only views of the object store, and the trainer only reads them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        if device == "auto":
            device = "cuda" if has_gpu() else "cpu"
        helping = math.ceil(threads / 4) if device == "cpu" and threads > 1 else 0
        use_threads(threads - helping)
        self._trainer = Trainer(plan, device, Helpers(helping) if helping else None)
        self._replay = replay
        if state:
            self._trainer.restore(state)
        self._queued = int(device == "cuda")  # replies that it works on while the host goes on
        self._pending: deque[Pending] = deque()
        self._priorities: list[PriorityUpdate] = []
        self._reply = self._request()

    def describe(self) -> str:
        return self._trainer.describe()

    def work(self, seconds: float) -> LearnerStats:
        """Train for about this long."""
        self._trainer.optimiser.prepare()  # while the actors warm up
        started, waited = time.perf_counter(), 0.0
        while (asked := time.perf_counter()) - started < seconds:
            batches = ray.get(self._reply)
            waited += time.perf_counter() - asked
            self._reply = self._request()
            if batches is not None:
                self._pending.append(self._trainer.begin(batches))
            self._settle(self._queued)
        self._settle(0)  # so that weights which have gone wrong are never saved
        stats = self._trainer.stats()
        stats.waited = waited / (time.perf_counter() - started)
        return stats

    def weights(self) -> Weights:
        return self._trainer.ema.weights()

    def state(self) -> Weights:
        return self._trainer.state()

    def _settle(self, left: int) -> None:
        while len(self._pending) > left:
            self._priorities.append(self._trainer.finish(self._pending.popleft()))

    def _request(self) -> Any:
        """Ask for batches, and send priorities and weights along."""
        weights = self._trainer.new_weights()
        published = weights and Published(self._trainer.updates, ray.put(weights))
        priorities, self._priorities = self._priorities, []
        return self._replay.sample.remote(self._trainer.cache.slots, priorities, published)
