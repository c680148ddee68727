"""A run's parts outside a run: real chunks, a buffer that holds them, and a trainer."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from actors.collector import Collector
from learner.accel.threads import Helpers
from learner.hardware import use_threads
from learner.spec import Weights
from learner.trainer import Trainer
from qfleet.cli.flags import Parser
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings
from qfleet.planning.machine import Machine
from qfleet.planning.plan import Plan, make_plan
from replay.batch import Batches, most_batches
from replay.buffer import Buffer
from replay.chunk import Chunk
from replay.reply import ReplyEncoder

_PLAYED = 8000  # steps


def plan_of(values: dict[str, Any], source: str | None = None) -> Plan:
    return make_plan(resolve(Settings, values, source), Machine.measure(Path()), on_cluster=False)


def plan_from(words: list[str], description: str) -> Plan:
    parser = Parser("benchmark", description)
    parser.add_settings(Settings)
    values = parser.read(words)
    return plan_of(values, values.pop("config"))


def play(plan: Plan, steps: int = _PLAYED, weights: Weights | None = None) -> list[Chunk]:
    """At random, or with `weights` once epsilon has fallen."""
    collector, actor = Collector(plan.collector, 0, 1), plan.settings.actor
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
    def __init__(
        self, plan: Plan, chunks: list[Chunk] | None = None, helpers: Helpers | None = None
    ) -> None:
        use_threads(1)
        self.chunks, self._size = chunks or play(plan), plan.settings.learner.batch_size
        self.buffer = Buffer(plan.settings.replay, seed=0)
        for chunk in self.chunks:
            self.buffer.add(chunk)
        self.trainer = Trainer(plan.trainer, "cuda" if plan.gpu else "cpu", helpers)
        self._encoder = ReplyEncoder(self.buffer, plan.trainer.obs_spec, self.trainer.cache.slots)
        self.trainer.train(self.sample(1))

    def sample(self, count: int | None = None) -> Batches:
        sample = self.buffer.sample(count or most_batches(self._size), self._size)
        return self._encoder.encode(sample)
