"""A trainer as a Ray actor: it trains on one reply from the replay while the next is on its way."""

import time
import warnings
from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING, Any

import ray

from learner.plan import TrainerPlan
from learner.spec import Weights
from learner.stats import LearnerStats
from replay.batch import PriorityUpdate
from replay.service import Published

if TYPE_CHECKING:
    from learner.trainer import Pending, Publication, Trainer


class LearnerService:
    def __init__(
        self, plan: TrainerPlan, device: str, threads: int, replay: Any, state: Weights | None
    ) -> None:
        # Batches are read-only views of the object store, and the trainer only reads them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        self._plan, self._device, self._threads = plan, device, threads
        self._replay, self._state = replay, state
        self._queued = int(device == "cuda")  # replies that it works on while the host goes on
        self._pending: deque[Pending] = deque()
        self._priorities: list[PriorityUpdate] = []
        self._publication: Publication | None = None
        self._reply: Any = None

    @cached_property
    def _trainer(self) -> "Trainer":
        """Built in a call, whose exception reaches the driver whole."""
        trainer = self._plan.start(self._device, self._threads)
        if self._state:
            trainer.restore(self._state)
        self._state = None
        return trainer

    def describe(self) -> str:
        return self._trainer.describe()

    def work(self, seconds: float) -> LearnerStats:
        """Train for about this long."""
        self._reply = self._reply or self._request()
        self._trainer.optimiser.prepare()  # while the actors warm up
        started, cpu, waited = time.perf_counter(), time.process_time(), 0.0
        while (asked := time.perf_counter()) - started < seconds:
            batches = ray.get(self._reply)
            waited += time.perf_counter() - asked
            self._reply = self._request()
            if batches is not None:
                self._pending.append(self._trainer.begin(batches))
            self._settle(self._queued)
        self._settle(0)  # so that weights which have gone wrong are never saved
        stats, spent = self._trainer.stats(), time.perf_counter() - started
        stats.waited, stats.cores = waited / spent, (time.process_time() - cpu) / spent
        return stats

    def weights(self) -> Weights:
        return self._trainer.ema.weights()

    def state(self) -> Weights:
        return self._trainer.state()

    def _settle(self, left: int) -> None:
        while len(self._pending) > left:
            self._priorities.append(self._trainer.finish(self._pending.popleft()))

    def _request(self) -> Any:
        """Ask for batches, and send along priorities, and weights that have reached the host."""
        published, publication = None, self._publication or self._trainer.new_weights()
        if publication and publication.weights.done():
            published = Published(publication.version, ray.put(publication.weights.result()))
        self._publication = None if published else publication
        priorities, self._priorities = self._priorities, []
        return self._replay.sample.remote(self._trainer.cache.slots, priorities, published)
