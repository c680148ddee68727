"""A collector as a Ray actor: chunks go straight to the replay, and weights come back."""

import os
import sys
import time
from typing import Any

import ray

from actors.collector import ActorStats, Collector, CollectorPlan
from learner.hardware import use_threads
from replay.service import InsertReply


class ActorService:
    def __init__(
        self, plan: CollectorPlan, index: int, actors: int, replay: Any, folder: str
    ) -> None:
        """`folder` is where the user works, and may keep environments and their files."""
        if os.path.isdir(folder):
            os.chdir(folder)
            sys.path.append(folder)
        reply = ray.get(replay.handshake.remote())
        self._replay, self._steps = replay, reply.steps
        self._collector = Collector(plan, index, actors, reply.steps)
        self._unsent: Any = None  # a reference, so a chunk that is offered again travels once
        self._hear(reply)

    def work(self, seconds: float) -> ActorStats:
        """Collect for about this long. A chunk that is told "not yet" is offered again."""
        started, waited = time.perf_counter(), 0.0
        while (now := time.perf_counter()) - started < seconds:
            if self._unsent is None:
                if (chunk := self._collector.step(self._steps)) is not None:
                    self._unsent = ray.put(chunk)
            else:
                self._hear(ray.get(self._replay.insert.remote(self._unsent)))
                waited += time.perf_counter() - now
        stats = self._collector.stats()
        stats.waited = waited / (now - started)
        return stats

    def _hear(self, reply: InsertReply) -> None:
        self._steps = reply.steps
        if reply.accepted:
            self._unsent = None
        if (
            self._unsent is None
            and reply.weights
            and reply.weights.version > self._collector.version
        ):
            if not self._collector.version:
                use_threads(1)
            self._collector.load(ray.get(reply.weights.ref), reply.weights.version)
