"""A collector as a Ray actor: chunks go straight to the replay, and weights come back."""

import os
import sys
import time
from functools import cached_property
from typing import Any

import ray

from actors.collector import ActorStats, Collector, CollectorPlan
from learner.hardware import use_threads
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
        return Collector(self._plan, *self._rank, self._reply.steps)

    def work(self, seconds: float) -> ActorStats:
        """Collect for about this long. A chunk that is told "not yet" is offered again."""
        collector, started, waited = self._collector, time.perf_counter(), 0.0
        while (now := time.perf_counter()) - started < seconds:
            if self._unsent is None:
                self._load_weights()
                if (chunk := collector.step(self._reply.steps)) is not None:
                    self._unsent = ray.put(chunk)
            else:
                self._reply = ray.get(self._replay.insert.remote(self._unsent))
                if self._reply.accepted:
                    self._unsent = None
                waited += time.perf_counter() - now
        stats = collector.stats()
        stats.waited = waited / (now - started)
        return stats

    def _load_weights(self) -> None:
        weights = self._reply.weights
        if weights and weights.version > self._collector.version:
            if not self._collector.version:
                use_threads(1)
            self._collector.load(ray.get(weights.ref), weights.version)
