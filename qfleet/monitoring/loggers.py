"""Where a run's rows of metrics go besides its own files."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

Row = Mapping[str, float]
Callback = Callable[[Row], Any]


class Logger(Protocol):
    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None: ...

    def close(self) -> None: ...


def row_of(step: int, seconds: float, values: dict[str, float]) -> dict[str, float]:
    return {"step": step, "seconds": round(seconds, 2)} | values


class CallbackLogger:
    """A user's function. If it raises, the run is stopped and saved before that goes on."""

    def __init__(self, callback: Callback | None) -> None:
        self._callback, self.wants_stop = callback, False
        self.error: Exception | None = None

    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None:
        if self._callback is None or self.error:
            return
        try:
            answer = self._callback(row_of(step, seconds, values))
        except Exception as error:
            self.error, answer = error, False
        self.wants_stop |= isinstance(answer, bool | np.bool_) and not answer

    def close(self) -> None:
        pass
