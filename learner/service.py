"""A trainer as a Ray actor: it trains on one reply from the replay while the next is on its way."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import ray

from learner.hardware import has_gpu, use_threads
from learner.spec import Weights
from learner.trainer import LearnerReport, Trainer
from replay.batch import Feedback
from replay.service import Published


class LearnerService:
    def __init__(
        self,
        make_trainer: Callable[[str], Trainer],
        device: str,
        threads: int,
        replay: Any,
        state: Weights | None,
    ) -> None:
        # Batches are read-only views of the object store, and the trainer only reads them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        use_threads(threads)
        if device == "auto":
            device = "cuda" if has_gpu() else "cpu"
        self._trainer, self._replay = make_trainer(device), replay
        if state:
            self._trainer.restore(state)
        self._feedback: Feedback | None = None
        self._reply = self._request()

    def describe(self) -> str:
        return self._trainer.describe()

    def work(self, seconds: float) -> LearnerReport:
        """Train for about this long."""
        started, waited = time.perf_counter(), 0.0
        while (asked := time.perf_counter()) - started < seconds:
            batches = ray.get(self._reply)
            waited += time.perf_counter() - asked
            self._reply = self._request()
            self._feedback = None if batches is None else self._trainer.train(batches)
        report = self._trainer.report()
        report.waited = waited / (time.perf_counter() - started)
        return report

    def weights(self) -> Weights:
        return self._trainer.acting.weights()

    def state(self) -> Weights:
        return self._trainer.state()

    def _request(self) -> Any:
        """Ask for batches, and send priorities and weights along."""
        weights = self._trainer.new_weights()
        published = weights and Published(self._trainer.updates, ray.put(weights))
        return self._replay.sample.remote(self._feedback, published)
