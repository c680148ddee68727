"""Turns an environment's exception into one message, with its author's traceback as a note."""

import traceback
from pathlib import Path
from types import TracebackType

import gymnasium

from actors.envs.spec import EnvError

_NOT_THE_AUTHORS = (Path(__file__).parents[1], Path(gymnasium.__file__).parent)
OLD_API = (
    "That is the old gym interface. In gymnasium, reset(self, *, seed=None, options=None) returns "
    "(observation, info), and step returns (observation, reward, terminated, truncated, info)."
)


class as_env_error:
    """A class, since it is entered at every step, where a generator would be slow."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: object, trace: TracebackType | None) -> None:
        if not isinstance(error, Exception) or isinstance(error, EnvError):
            return
        cause = f"{type(error).__name__}: {error}"
        is_old_step = "(expected 5, got 4)" in cause
        fault = EnvError(f"{self._what} {cause}{f'. {OLD_API}' * is_old_step}")
        frames = [
            frame
            for frame in traceback.extract_tb(trace)
            if not any(map(Path(frame.filename).is_relative_to, _NOT_THE_AUTHORS))
        ]
        if frames:
            lines = "".join(traceback.format_list(frames))
            fault.add_note(f"Traceback (most recent call last):\n{lines}{cause}")
        raise fault from error
