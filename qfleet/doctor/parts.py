"""A run's parts outside a run: real chunks, a buffer that holds them, and a trainer."""

import time
from collections.abc import Callable

from learner.spec import Weights
from learner.trainer import Trainer
from qfleet.planning.plan import Plan
from replay.batch import Batches, most_batches
from replay.buffer import Buffer
from replay.chunk import Chunk
from replay.reply import ReplyEncoder


def play(plan: Plan, steps: int = 8000, weights: Weights | None = None) -> list[Chunk]:
    """At random, or with `weights` once epsilon has fallen."""
    collector, actor = plan.collector.start(0, 1, 0), plan.settings.actor
    if weights:
        collector.load(weights, version=1)
    chunks = (collector.step(actor.epsilon_steps) for _ in range(steps // actor.envs))
    return list(filter(None, chunks))


def seconds_for(work: Callable[[], object], seconds: float = 2) -> float:
    """The mean time of a call, after one that does not count."""
    work()
    calls, started = 0, time.perf_counter()
    while (spent := time.perf_counter() - started) < seconds:
        work()
        calls += 1
    return spent / calls


class Bench:
    def __init__(self, plan: Plan, trainer: Trainer, chunks: list[Chunk]) -> None:
        self.trainer, self.chunks, self._size = trainer, chunks, plan.settings.learner.batch_size
        self.buffer = Buffer(plan.settings.replay, seed=0)
        for chunk in chunks:
            self.buffer.add(chunk)
        self._encoder = ReplyEncoder(self.buffer, plan.trainer.obs_spec, trainer.cache.slots)
        trainer.train(self.sample(1))

    def sample(self, count: int | None = None) -> Batches:
        sample = self.buffer.sample(count or most_batches(self._size), self._size)
        return self._encoder.encode(sample)

    def samples_a_second(self, seconds: float = 2) -> float:
        """With one reply queued behind the other as in a run, where a reply takes little time."""
        batches, trainer = self.sample(1), self.trainer
        if seconds_for(lambda: trainer.train(batches), 0.01) < seconds / 100:
            batches = self.sample()
        pending = [trainer.begin(batches)]

        def train() -> None:
            pending.append(trainer.begin(batches))
            trainer.finish(pending.pop(0))

        each = seconds_for(train, seconds)
        trainer.finish(pending.pop())
        return batches.ids.size / each
