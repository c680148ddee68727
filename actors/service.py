"""A collector as a Ray actor: chunks go straight to the replay, and weights come back."""

import os
import sys
import time
from functools import cached_property
from typing import Any

import ray

from actors.collector import ActorStats, Collector, CollectorPlan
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
        self._unsent: Any = None  # a reference, so a chunk that is offered again travels once

    @cached_property
    def _collector(self) -> Collector:
        """Built in a call, whose exception reaches the driver whole."""
        return self._plan.start(*self._rank, self._reply.steps)

    def work(self, seconds: float) -> ActorStats:
        """Collect for about this long. A chunk that is told "not yet" is offered again."""
        collector, waited = self._collector, 0.0
        started, cpu = time.perf_counter(), time.process_time()
        while (now := time.perf_counter()) - started < seconds:
            if self._unsent is None:
                self._load_weights()
                if (chunk := collector.step(self._reply.steps)) is not None:
                    self._unsent = ray.put(chunk)
            else:
                self._reply = ray.get(self._replay.insert.remote(self._unsent))
                if self._reply.accepted:
                    self._unsent = None
                elif not collector.version:  # the learner is starting, so there is time
                    collector.prepare()
                waited += time.perf_counter() - now
        stats = collector.stats()
        spent = now - started
        stats.waited, stats.cores = waited / spent, (time.process_time() - cpu) / spent
        return stats

    def _load_weights(self) -> None:
        weights = self._reply.weights
        if weights and weights.version > self._collector.version:
            if not self._collector.version:
                self._collector.prepare()
            self._collector.load(ray.get(weights.ref), weights.version)
