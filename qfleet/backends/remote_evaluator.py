"""The evaluator as a Ray actor, so that an environment's crash or hang cannot reach the driver."""

import contextlib
import os
import time
from collections.abc import Callable
from operator import methodcaller
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from actors.service import work_in
from qfleet.backends import faults
from qfleet.backends.protocol import EvaluatorLost
from qfleet.errors import Cancelled


class EvaluatorService:
    def __init__(self, make_worker: Callable[[], Any], folder: str) -> None:
        work_in(folder)
        self._worker = make_worker()

    def call[T](self, work: Callable[[Any], T]) -> T:
        return work(self._worker)


class RemoteEvaluator:
    """It is started by the first call at the latest, beside the driver, and reserves no core."""

    def __init__(self, make_worker: Callable[[], Any], hang_seconds: float) -> None:
        self._make_worker, self._patience = make_worker, hang_seconds
        self._handle: Any = None
        self._has_answered = False

    def prepare(self, episodes: int) -> None:
        """Start it now. What goes wrong in that shows in the first call."""
        self._handle = self._start()
        self._handle.call.remote(methodcaller("prepare", episodes))

    def call[T](self, work: Callable[[Any], T], cancelled: Callable[[], bool]) -> T:
        self._handle = self._handle or self._start()
        deadline = time.monotonic() + self._patience
        deadline += 0 if self._has_answered else faults.START_SECONDS
        reply = self._handle.call.remote(work)
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(GetTimeoutError):
                    result: T = ray.get(reply, timeout=0.05)
                    self._has_answered = True
                    return result
                if cancelled():
                    raise Cancelled
            raise TimeoutError
        except (RayError, TimeoutError) as error:
            faults.raise_own_fault("the evaluator", error)
            self._has_answered = False
            self.close()
            raise EvaluatorLost(f"the evaluator was lost ({faults.why(error)})") from error

    def close(self) -> None:
        if self._has_answered:
            faults.close_environments([self._handle.call.remote(methodcaller("close"))])
        if self._handle is not None:
            ray.kill(self._handle)
        self._handle, self._has_answered = None, False

    def _start(self) -> Any:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        service: Any = ray.remote(EvaluatorService).options(num_cpus=0, scheduling_strategy=here)
        return service.remote(self._make_worker, os.getcwd())
