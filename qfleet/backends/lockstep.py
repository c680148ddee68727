"""Runs the collectors, the store and the trainer in turn in this process."""

from concurrent.futures import Future

from actors.collector import ActorStats, Collector
from learner.spec import Weights
from learner.starting import on_gpu
from learner.trainer import Trainer
from qfleet.backends.protocol import Heartbeat, run_now
from qfleet.monitoring.diagnostics import Diagnostics
from qfleet.planning.plan import Plan
from qfleet.storage.checkpoints import Snapshot

_HEARTBEAT_STEPS = 500  # counted, not timed, so that a seed also repeats what is done between them


class Lockstep:
    log_seconds = 0.0  # each heartbeat is a row

    def __init__(self, plan: Plan, start: Snapshot | None) -> None:
        actors = plan.shares.actors
        self.store = plan.store_maker(plan.replay_bytes, actors)()
        self.trainer = on_gpu(plan.trainer) if plan.device.gpu else Trainer(plan.trainer, "cpu")
        if start:
            self.trainer.restore(start.learner)
        if start and start.buffer:
            self.store.restore(start.buffer, start.episodes, self.trainer.samples)
        self._collectors = [
            Collector(plan.collector, index, actors, self.store.limiter.steps)
            for index in range(actors)
        ]
        self._turn, self._diagnostics = 0, Diagnostics(plan.settings)
        self._heartbeat_steps = 1 if plan.config.env.is_slow else _HEARTBEAT_STEPS
        self._learn()

    def describe(self) -> dict[str, str]:
        return {
            "Learner": self.trainer.describe(),
            "Actors": f"{len(self._collectors)}, in lockstep with it",
        }

    def advance(self) -> Heartbeat:
        limiter, actors = self.store.limiter, list[ActorStats]()
        until = limiter.steps + self._heartbeat_steps
        while limiter.steps < until and limiter.may_insert():
            collector = self._collectors[self._turn % len(self._collectors)]
            self._turn += 1
            while (chunk := collector.step(limiter.steps)) is None:
                pass
            self.store.insert(chunk)
            self._learn()
            actors.append(collector.stats())
        replay, learner = self.store.status(), self.trainer.stats()
        self._diagnostics.add(replay, learner, actors)
        return Heartbeat.of(replay, learner, any(actor.rewarded for actor in actors))

    def metrics(self) -> dict[str, float]:
        return self._diagnostics.read()

    def bottleneck(self) -> str:
        return self._diagnostics.bottleneck()

    def weights(self) -> Future[Weights]:
        return run_now(self.trainer.ema.weights)

    def resume(self) -> None:
        self.store.limiter.resume()
        self._learn()

    def snapshot(self, since: int) -> Future[Snapshot]:
        return run_now(Snapshot, self.trainer.state(), *self.store.state(since))

    def close(self) -> None:
        for collector in self._collectors:
            collector.close()

    def _learn(self) -> None:
        while (batches := self.store.sample(self.trainer.cache.slots)) is not None:
            self.store.update(self.trainer.train(batches))
        if publication := self.trainer.new_weights():
            for collector in self._collectors:
                collector.load(publication.weights.result(), publication.version)
