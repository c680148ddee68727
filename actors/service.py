"""A collector as a Ray actor: chunks go straight to the replay, and weights come back."""

import os
import sys
import time
from collections import deque
from functools import cached_property
from typing import Any

import ray

from actors.collector import ActorStats, Collector, CollectorPlan
from replay.chunk import Chunk
from replay.service import InsertReply


def work_in(folder: str) -> None:
    """`folder` is where the user works, and may keep environments and their files."""
    if os.path.isdir(folder):
        os.chdir(folder)
        sys.path.append(folder)


class ActorService:
    def __init__(
        self, plan: CollectorPlan, index: int, actors: int, replay: Any, folder: str
    ) -> None:
        work_in(folder)
        self._plan, self._rank, self._replay = plan, (index, actors), replay
        self._reply: InsertReply = ray.get(replay.handshake.remote())
        self._chunks: deque[Chunk] = deque()  # that the replay has not accepted yet
        self._offer: Any = None  # the call that offers the first of them

    @cached_property
    def _collector(self) -> Collector:
        """Built in a call, whose exception reaches the driver whole."""
        return self._plan.start(*self._rank, self._reply.steps)

    def work(self, seconds: float) -> ActorStats:
        """Collect for about this long. A chunk that is told "not yet" is offered again."""
        collector, waited = self._collector, 0.0
        started, cpu = time.perf_counter(), time.process_time()
        while (now := time.perf_counter()) - started < seconds:
            if self._chunks and not self._offer:
                self._offer = self._replay.insert.remote(self._chunks[0])
            elif self._offer and (self._must_wait() or ray.wait([self._offer], timeout=0)[0]):
                self._take_reply()
                waited += time.perf_counter() - now
            else:
                self._load_weights()
                self._chunks.extend(filter(None, [collector.step(self._reply.steps)]))
        stats = collector.stats()
        spent = now - started
        stats.waited, stats.cores = waited / spent, (time.process_time() - cpu) / spent
        return stats

    def close(self) -> None:
        if "_collector" in vars(self):
            self._collector.close()

    def _must_wait(self) -> bool:
        """It plays on while a chunk travels, unless the learner is behind: then its steps would
        only grow old."""
        return len(self._chunks) > 1 or not self._reply.has_room

    def _take_reply(self) -> None:
        self._reply, self._offer = ray.get(self._offer), None
        if self._reply.accepted:
            self._chunks.popleft()
        elif not self._collector.version:  # the learner is starting, so there is time
            self._collector.prepare()

    def _load_weights(self) -> None:
        weights = self._reply.weights
        if weights and weights.version > self._collector.version:
            if not self._collector.version:
                self._collector.prepare()
            self._collector.load(ray.get(weights.ref), weights.version)
