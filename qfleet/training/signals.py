"""Turns SIGINT and SIGTERM into a request to stop, which the run answers when it is safe."""

import signal
import threading
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopSignals:
    def __init__(self) -> None:
        self.received: list[int] = []
        self._before: dict[int, Any] = {}

    def __bool__(self) -> bool:
        return bool(self.received)

    @property
    def urgent(self) -> bool:
        """Anything but a single Ctrl-C means that nobody is waiting for a last evaluation."""
        return self.received not in ([], [signal.SIGINT])

    def install(self) -> None:
        """Call again after `ray.init`, which takes SIGTERM for itself."""
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                before = signal.signal(number, lambda number, _: self.received.append(number))
                self._before.setdefault(number, before)

    def __enter__(self) -> Self:
        self.install()
        return self

    def __exit__(self, *_: object) -> None:
        for number, before in self._before.items():
            signal.signal(number, before)
