"""A trainer as a Ray actor: it trains on one reply from the replay while the next is on its way."""

import time
import warnings
from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import ray

from learner.plan import TrainerPlan
from learner.spec import Weights
from learner.stats import LearnerStats
from replay.batch import PriorityUpdate
from replay.service import Published

if TYPE_CHECKING:
    from learner.group import Group, Rendezvous
    from learner.trainer import Pending, Publication, Trainer


_FOLLOWING_SHIFT = 10  # seconds, after which a learner that nobody asks drops its metrics


class Seat(NamedTuple):
    """A learner's place among those of a run."""

    rank: int = 0
    learners: int = 1


class LearnerService:
    def __init__(
        self,
        plan: TrainerPlan,
        device: str,
        threads: int,
        replay: Any,
        state: Weights | None,
        seat: Seat,
    ) -> None:
        # Batches are read-only views of the object store, and the trainer only reads them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        self._plan, self._device, self._threads = plan, device, threads
        self._replay, self._state, self._seat = replay, state, seat
        self._store: Any = None  # of the rendezvous
        self._failure: Exception | None = None
        self._queued = int(device == "cuda")  # replies that it works on while the host goes on
        self._pending: deque[Pending] = deque()
        self._priorities: list[PriorityUpdate] = []
        self._publication: Publication | None = None
        self._reply: Any = None

    @cached_property
    def _trainer(self) -> "Trainer":
        """Built in a call, whose exception reaches the driver whole."""
        trainer = self._plan.start(self._device, self._threads, self._join())
        if self._state:
            trainer.restore(self._state)
        self._state = None
        return trainer

    def listen(self, file: str) -> "Rendezvous":
        """For the first of several learners."""
        from learner import group

        rendezvous, self._store = group.listen(ray.util.get_node_ip_address(), file)
        return rendezvous

    def follow(self, rendezvous: "Rendezvous") -> None:
        """For the others: train for as long as the first does, which waits for them."""
        from learner import group

        self._store = group.connect(rendezvous)
        while True:
            self.work(_FOLLOWING_SHIFT)

    def describe(self) -> str:
        return self._trainer.describe()

    def work(self, seconds: float) -> LearnerStats:
        """Train for about this long."""
        trainer = self._sound_trainer()
        try:
            return self._work(trainer, seconds)
        except Exception as error:
            self._failure = error
            raise

    def weights(self) -> Weights:
        return self._sound_trainer().ema.weights()

    def state(self) -> Weights:
        return self._sound_trainer().state()

    def _join(self) -> "Group | None":
        if self._store is None:
            return None
        from learner.group import ProcessGroup

        return ProcessGroup(self._store, *self._seat, ray.util.get_node_ip_address(), self._device)

    def _sound_trainer(self) -> "Trainer":
        """One that failed may hold half a reply's updates, or weights that are not finite."""
        if self._failure:
            raise self._failure
        return self._trainer

    def _work(self, trainer: "Trainer", seconds: float) -> LearnerStats:
        self._reply = self._reply or self._request()
        trainer.optimiser.prepare()  # while the actors warm up
        started, cpu, waited = time.perf_counter(), time.process_time(), 0.0
        while (asked := time.perf_counter()) - started < seconds:
            batches = ray.get(self._reply)
            waited += time.perf_counter() - asked
            self._reply = self._request()
            if batches is not None:
                self._pending.append(trainer.begin(batches))
            self._settle(self._queued)
        self._settle(0)  # so that weights which have gone wrong are never saved
        stats, spent = trainer.stats(), time.perf_counter() - started
        stats.waited = waited / spent
        stats.cores = self._seat.learners * (time.process_time() - cpu) / spent
        return stats

    def _settle(self, left: int) -> None:
        while len(self._pending) > left:
            self._priorities.append(self._trainer.finish(self._pending.popleft()))

    def _request(self) -> Any:
        """Ask for batches, and send along priorities, and weights that have reached the host."""
        rank, published = self._seat.rank, None
        publication = None if rank else self._publication or self._trainer.new_weights()
        if publication and publication.weights.done():
            published = Published(publication.version, ray.put(publication.weights.result()))
        self._publication = None if published else publication
        priorities, self._priorities = self._priorities, []
        return self._replay.sample.remote(self._trainer.cache.slots, priorities, published, rank)
