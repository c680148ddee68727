"""The learners, as one role. The driver talks to the first; the others only follow it.

They update together, so the first falls silent when any of them hangs.
"""

import tempfile
from typing import Any

import ray
from ray.exceptions import RayError

from learner.service import LearnerService, Seat
from learner.spec import Weights
from qfleet.backends import faults
from qfleet.backends.placement import Placement
from qfleet.backends.worker import Worker, dismiss


class Learners:
    def __init__(self, placement: Placement, replay: Any, state: Weights | None) -> None:
        count, device = placement.learners, "cuda" if placement.gpu else "cpu"

        def start(rank: int) -> Any:
            service: Any = ray.remote(LearnerService).options(**placement.learner(rank))
            seat = Seat(rank, count)
            return service.remote(placement.trainer, device, placement.threads, replay, state, seat)

        first, *self._others = map(start, range(count))
        self._following: list[Any] = []
        if self._others:
            self._folder = tempfile.TemporaryDirectory(
                prefix="learners-", ignore_cleanup_errors=True
            )
            rendezvous = first.listen.remote(f"{self._folder.name}/rendezvous")
            self._following = [other.follow.remote(rendezvous) for other in self._others]
        self.description = first.describe.remote()
        self.first = Worker("a learner" if self._others else "the learner", first)

    def check(self) -> None:
        """Raises BackendLost if one of the others has died, or RunFailed for its exception."""
        for rank, call in enumerate(self._following, 1):
            with faults.vital(f"learner {rank}"):
                try:
                    if ray.wait([call], timeout=0)[0]:
                        ray.get(call)
                except RayError as error:
                    if not faults.lost_a_peer(error):
                        raise

    def kill(self) -> None:
        for handle in (self.first.handle, *self._others):
            ray.kill(handle)

    def end(self) -> None:
        self.first.end()
        if self._following:
            dismiss(self._following)
            self._folder.cleanup()
