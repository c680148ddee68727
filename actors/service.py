"""A collector as a Ray actor: chunks go straight to the replay, and weights come back."""

import os
import sys
import time
from typing import Any

import ray

from actors.collector import ActorReport, Collector, CollectorPlan
from learner.hardware import use_threads
from replay.service import Receipt


class ActorService:
    def __init__(
        self, plan: CollectorPlan, index: int, actors: int, replay: Any, folder: str
    ) -> None:
        """`folder` is where the user works, and may keep environments and their files."""
        if os.path.isdir(folder):
            os.chdir(folder)
            sys.path.append(folder)
        news = ray.get(replay.news.remote())
        self._replay, self._steps = replay, news.steps
        self._collector = Collector(plan, index, actors, news.steps)
        self._unsent: Any = None  # a reference, so a chunk that is offered again travels once
        self._hear(news)

    def work(self, seconds: float) -> ActorReport:
        """Collect for about this long. A chunk that is told "not yet" is offered again."""
        started, waited = time.perf_counter(), 0.0
        while (now := time.perf_counter()) - started < seconds:
            if self._unsent is None:
                if (chunk := self._collector.step(self._steps)) is not None:
                    self._unsent = ray.put(chunk)
            else:
                self._hear(ray.get(self._replay.insert.remote(self._unsent)))
                waited += time.perf_counter() - now
        report = self._collector.report()
        report.waited = waited / (now - started)
        return report

    def _hear(self, news: Receipt) -> None:
        self._steps = news.steps
        if news.accepted:
            self._unsent = None
        if self._unsent is None and news.weights and news.weights.version > self._collector.version:
            if not self._collector.version:
                use_threads(1)
            self._collector.load(ray.get(news.weights.ref), news.weights.version)
