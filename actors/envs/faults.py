"""Turns an environment's exception into one message, with its author's traceback as a note."""

from types import TracebackType

from actors.envs.spec import EnvError
from learner.tracebacks import with_authors_traceback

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
        raise with_authors_traceback(fault, error) from error
