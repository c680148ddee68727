"""What one replay actor can take in and hand out, on real Ray, with synthetic actors and learner.

    python -m benchmarks.scale

The actors send real Pong chunks again and again. The learner has room for every frame, asks for
batches of 512 and returns priorities. The buffer is full, with a million transitions.
"""

import itertools
import time
from collections import deque
from typing import Any

import numpy as np
import ray

from benchmarks.bench import plan_of
from benchmarks.common import hardware
from qfleet.backends import runtime
from qfleet.doctor.parts import play
from qfleet.planning.plan import Plan
from replay.batch import PriorityUpdate
from replay.chunk import Chunk
from replay.service import ReplayService

_SECONDS, _ACTORS = 6, 4
_NO_LIMIT = 10**15


class Feeder:
    """Stands for `_ACTORS` actors, each with one chunk on its way."""

    def __init__(self, replay: Any, chunks: list[Chunk]) -> None:
        self._replay, self._chunks = replay, itertools.cycle(chunks)

    def feed(self, seconds: float = np.inf, steps: float = np.inf) -> None:
        end, sent, held = time.monotonic() + seconds, deque[Any](), 0
        while time.monotonic() < end and held < steps:
            sent.append(self._replay.insert.remote(next(self._chunks)))
            if len(sent) == _ACTORS:
                held = ray.get(sent.popleft()).steps
        ray.get(list(sent))


def draw(replay: Any, slots: int, seconds: float) -> None:
    end, rng = time.monotonic() + seconds, np.random.default_rng(0)
    reply, feedback = replay.sample.remote(slots, [], None), list[PriorityUpdate]()
    while time.monotonic() < end:
        batches, reply = ray.get(reply), replay.sample.remote(slots, feedback, None)
        ids = batches.ids.flatten() if batches else np.zeros(0, np.int64)
        feedback = [PriorityUpdate(ids, rng.exponential(size=len(ids)))]
    ray.get(reply)


def measure(name: str, plan: Plan, chunks: list[Chunk], feeds: bool, draws: bool) -> None:
    service: Any = ray.remote(ReplayService)
    replay = service.remote(plan.store_maker(plan.replay_bytes, actors=1))
    feeder: Any = ray.remote(Feeder).remote(replay, chunks)
    slots, capacity = plan.trainer.buffer_frames, plan.settings.replay.capacity
    ray.get(feeder.feed.remote(steps=capacity))

    def load(seconds: float) -> None:
        feeding = feeder.feed.remote(seconds * feeds)
        if draws:
            draw(replay, slots, seconds)
        ray.get(feeding)

    load(_SECONDS / 2)  # in which the learner is sent the frames so far
    before, started = ray.get(replay.status.remote())[0], time.perf_counter()
    load(_SECONDS)
    after, spent = ray.get(replay.status.remote())[0], time.perf_counter() - started
    steps, samples = (after.steps - before.steps) / spent, (after.samples - before.samples) / spent
    print(f"{name:<18}{steps:10,.0f} steps/s in {samples:10,.0f} samples/s out", flush=True)


def main() -> None:
    def plan(**replay: float) -> Plan:
        return plan_of({"env": "Pong", "device": "cpu", "replay": replay}, "gpu")

    unbound = plan(ratio=1000, slack=_NO_LIMIT)
    chunks = play(unbound)
    print(f"chunks of {len(chunks[-1]):,} steps, priorities  ({hardware()})")
    with runtime.connected(None, unbound.machine, workers=2, imports=[]):
        measure("in alone", unbound, chunks, feeds=True, draws=False)
        measure("out alone", unbound, chunks, feeds=False, draws=True)
        measure("both, at ratio 3", plan(ratio=3, warmup=1_000_000), chunks, feeds=True, draws=True)


if __name__ == "__main__":
    main()
