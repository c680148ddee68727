"""Runs the collectors, the store and the trainer in turn in this process."""

import math
from collections.abc import Callable

from actors.collector import ActorStats, Collector
from learner.spec import Weights
from learner.trainer import Trainer
from qfleet.backends.protocol import Heartbeat
from qfleet.planning.plan import Plan
from qfleet.storage.checkpoints import Snapshot

_HEARTBEAT_STEPS = (
    500  # counted, not timed, so that a seed also repeats what is done between heartbeats
)


class Lockstep:
    def __init__(self, plan: Plan, start: Snapshot | None, episodes: int = 0) -> None:
        self.store = plan.make_store(plan.replay_bytes)
        self.trainer = Trainer(plan.trainer, "cuda" if plan.gpu else "cpu")
        if start and start.buffer:
            self.trainer.restore(start.learner)
            self.store.restore(start.buffer, self.trainer.samples)
        self._collectors = [
            Collector(plan.collector, index, plan.actors, self.store.limiter.steps)
            for index in range(plan.actors)
        ]
        self._turn = 0
        self._episodes_left = (plan.settings.episodes or math.inf) - episodes
        self._learn()

    def describe(self) -> dict[str, str]:
        return {
            "Learner": self.trainer.describe(),
            "Actors": f"{len(self._collectors)}, in lockstep with it",
        }

    def advance(self) -> Heartbeat:
        limiter, reports = self.store.limiter, list[ActorStats]()
        until = limiter.steps + _HEARTBEAT_STEPS
        while limiter.steps < until and limiter.may_insert() and self._episodes_left > 0:
            collector = self._collectors[self._turn % len(self._collectors)]
            self._turn += 1
            while (chunk := collector.step(limiter.steps)) is None:
                pass
            self.store.insert(chunk)
            self._learn()
            reports.append(collector.stats())
            self._episodes_left -= len(reports[-1].episodes)
        return Heartbeat(self.store.status(), self.trainer.stats(), reports)

    def weights(self) -> Callable[[], Weights]:
        weights = self.trainer.ema.weights()
        return lambda: weights

    def snapshot(self, since: int) -> Callable[[], Snapshot]:
        snapshot = Snapshot(self.trainer.state(), self.store.state(since))
        return lambda: snapshot

    def close(self) -> None:
        for collector in self._collectors:
            collector.close()

    def _learn(self) -> None:
        while (batches := self.store.sample(self.trainer.cache.slots)) is not None:
            self.store.update(self.trainer.train(batches))
        if weights := self.trainer.new_weights():
            for collector in self._collectors:
                collector.load(weights, self.trainer.updates)
