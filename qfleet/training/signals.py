"""Turns SIGINT, SIGTERM and SIGHUP into a request to stop, which is answered when it is safe."""

import signal
import threading
import time
from types import FrameType
from typing import Any, Self

from actors.envs.gymenv import is_in_environment
from qfleet.errors import Cancelled, Interrupted, Terminated

GRACE_SECONDS = 15  # for the closing evaluation after one Ctrl-C


class StopSignals:
    """An environment that runs in this process may never return, so a signal cancels its call."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self._before: dict[int, Any] = {}
        self._closing_since: float | None = None
        self._received_at = 0.0

    def __bool__(self) -> bool:
        return bool(self.received)

    def exception(self) -> Interrupted | Terminated:
        """To raise once everything is saved."""
        first = self.received[0]
        return Interrupted() if first == signal.SIGINT else Terminated(128 + first)

    def begin_closing(self) -> None:
        """From here on, one Ctrl-C leaves some grace."""
        self._closing_since = time.monotonic()

    def is_due(self) -> bool:
        """Whether to drop whatever is still going on."""
        if self.received == [signal.SIGINT] and self._closing_since is not None:
            return time.monotonic() > max(self._received_at, self._closing_since) + GRACE_SECONDS
        return bool(self.received)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            for number in (signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * (not under_nohup)):
                self._before[number] = signal.signal(number, self._receive)
        return self

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.received.append(number)
        self._received_at = time.monotonic()
        if self.is_due() and is_in_environment(frame):
            raise Cancelled

    def __exit__(self, *_: object) -> None:
        for number, before in self._before.items():
            signal.signal(number, before)
