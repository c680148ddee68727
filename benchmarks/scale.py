"""What one replay actor can take in and hand out, on real Ray, with synthetic actors and learner.

    python -m benchmarks.scale

The actors send real Pong chunks again and again. The learners have room for every frame, ask for
batches of 512 and return priorities. The buffer is full, with a million transitions. All share the
cores, so each line says how much of one the replay took.
"""

import dataclasses
import itertools
import time
from collections import deque
from typing import Any

import numpy as np
import ray

from benchmarks.bench import plan_of
from benchmarks.common import hardware
from qfleet.backends import runtime
from qfleet.backends.shared_chunks import ChunkSharer
from qfleet.doctor.parts import play
from qfleet.planning.plan import Plan
from replay.batch import PriorityUpdate
from replay.chunk import Chunk
from replay.service import ReplayService

_SECONDS, _ACTORS = 8, 8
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


def draw(replay: Any, slots: int, learners: int, seconds: float) -> bool:
    """Returns whether the learners still lack frames that came before them."""
    end, rng = time.monotonic() + seconds, np.random.default_rng(0)
    replies = [replay.sample.remote(slots, [], None, rank) for rank in range(learners)]
    updates: list[list[PriorityUpdate]] = [[] for _ in replies]
    while time.monotonic() < end:
        for rank, reply in enumerate(replies):
            batches = ray.get(reply)
            replies[rank] = replay.sample.remote(slots, updates[rank], None, rank)
            ids = batches.ids.flatten() if batches else np.zeros(0, np.int64)
            updates[rank] = [PriorityUpdate(ids, rng.exponential(size=len(ids)))]
    return any(batches and len(batches.frames) > 1 for batches in ray.get(replies))


def measure(name: str, plan: Plan, chunks: list[Chunk], feeds: bool, learners: int) -> None:
    service: Any = ray.remote(ReplayService)
    make_store = plan.store_maker(plan.replay_bytes, 256, learners or 1)
    replay = service.remote(make_store, pack=ChunkSharer() if learners > 1 else None)
    feeder: Any = ray.remote(Feeder).remote(replay, chunks)
    slots, capacity = plan.trainer.buffer_frames, plan.settings.replay.capacity
    ray.get(feeder.feed.remote(steps=capacity))

    def load(seconds: float) -> bool:
        feeding = feeder.feed.remote(seconds * feeds)
        lacking = bool(learners) and draw(replay, slots, learners, seconds)
        ray.get(feeding)
        return lacking

    def counts() -> np.ndarray:
        status = ray.get(replay.status.remote())[0]
        cpu = ray.get(replay.__ray_call__.remote(lambda _: time.process_time()))
        return np.array([status.steps, status.samples, cpu, time.perf_counter()])

    while load(_SECONDS / 3):
        pass
    before = counts()
    load(_SECONDS)
    *done, spent = counts() - before
    steps, samples, cores = np.divide(done, spent)
    print(
        f"{name:<26}{steps:10,.0f} steps/s in {samples:10,.0f} samples/s out, on {cores:.2f} cores",
        flush=True,
    )


def main() -> None:
    def plan(batch_size: int = 512, **replay: float) -> Plan:
        values = {"learner.batch_size": batch_size, "replay": replay}
        return plan_of({"env": "Pong", "device": "cpu"} | values, "gpu")

    unbound = plan(ratio=1000, slack=_NO_LIMIT)
    chunks = play(unbound)
    print(f"chunks of {len(chunks[-1]):,} steps, priorities  ({hardware()})")
    with runtime.connected(None, unbound.machine, workers=2, imports=[]):
        measure("in alone", unbound, chunks, feeds=True, learners=0)
        measure("out alone", unbound, chunks, feeds=False, learners=1)
        bound = plan(ratio=4, warmup=1_000_000)
        measure("both, at ratio 4", bound, chunks, feeds=True, learners=1)
        collector = dataclasses.replace(
            bound.collector, writer=bound.collector.writer.shared_by(256)
        )
        short = play(dataclasses.replace(bound, collector=collector))
        print(
            f"chunks of {len(short[-1]):,} steps and {short[-1].nbytes:,} bytes, as of many actors"
        )
        for learners, size in ((1, 512), (8, 512), (8, 4096)):
            name, sized = f"{learners} sharing {size:,} samples", plan(size, ratio=4, warmup=10**6)
            measure(name, sized, short, feeds=True, learners=learners)


if __name__ == "__main__":
    main()
