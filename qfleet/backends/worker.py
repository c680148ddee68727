"""A role that works in short calls.

Two are queued at a time, so it never waits for the driver, each reply is a heartbeat, and requests
for weights or state slip in between.
"""

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import RayError

from qfleet.backends import faults

SHIFT = 0.4  # seconds of work in one call
_FIRST_SHIFT = 0.001  # its reply says that the role has started


class Worker:
    """An actor or the first learner, with its calls in flight."""

    def __init__(self, name: str, handle: Any) -> None:
        self.name, self.handle = name, handle
        self._calls = deque(handle.work.remote(seconds) for seconds in (_FIRST_SHIFT, SHIFT, SHIFT))
        self._heard = time.monotonic() + faults.START_SECONDS

    @property
    def silence(self) -> float:
        return time.monotonic() - self._heard

    def replies(self, patience: float) -> Iterator[Any]:
        """Those that are in. Raises RayError if it failed, or TimeoutError if it hangs."""
        while ray.wait([self._calls[0]], timeout=0)[0]:
            call = self._calls.popleft()
            if len(self._calls) < 2:
                self._calls.append(self.handle.work.remote(SHIFT))
            try:
                stats = ray.get(call)
            except RayError as error:
                if faults.lost_a_peer(error):  # the next heartbeat names that peer
                    break
                raise
            self._heard = time.monotonic()
            yield stats
        if self.silence > patience:
            raise TimeoutError

    def end(self) -> None:
        ray.kill(self.handle)
        dismiss(list(self._calls))


def dismiss(calls: list[Any]) -> None:
    """Ray prints the failure of any call whose reply was never asked for."""
    for call in ray.wait(calls, num_returns=len(calls), timeout=0.05)[0]:
        with contextlib.suppress(RayError):
            ray.get(call, timeout=0)
