"""Tells from Ray's errors what became of a role."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError, RayTaskError

from actors.envs.spec import EnvError
from learner.hardware import DeviceError, GroupError
from qfleet.backends.protocol import MOST_DEATHS, BackendLost
from qfleet.errors import RunFailed

START_SECONDS = 120  # allowed on top of the silence, for imports and environments
_CLOSING_SECONDS = 5


class ActorDeaths:
    """Once steps have come, a few deaths in a row may be bad luck, so it takes more to give up."""

    def __init__(self, first_step: int) -> None:
        self._first_step = first_step
        self._counts = Counter[tuple[int, int]]()  # by the actor's index and the run's step

    def add(self, index: int, steps: int, why: str) -> None:
        """Raises EnvError if another actor would only die again."""
        self._counts[index, steps] += 1
        most = MOST_DEATHS if steps == self._first_step else 4 * MOST_DEATHS
        if self._counts[index, steps] >= most:
            raise EnvError(f"actor {index} died {most} times in a row: {why}")


def lost_a_peer(error: Exception) -> bool:
    """Whether the role itself is well, and only another that it called is gone."""
    return isinstance(error, RayTaskError) and isinstance(error.cause, RayError | GroupError)


def raise_own_fault(role: str, error: Exception) -> None:
    """An exception from a role's code would only be raised again, so it ends the run."""
    if isinstance(error, RayTaskError) and not lost_a_peer(error):
        cause = error.cause
        if isinstance(cause, EnvError | DeviceError):
            raise cause from error
        raise RunFailed(f"{role} raised {type(cause).__name__}: {cause}") from error
    if isinstance(error, ActorDiedError) and error.actor_init_failed:
        last_line = str(error).strip().splitlines()[-1]
        if "ray.exceptions." not in str(error):
            raise RunFailed(f"{role} could not start: {last_line}") from error


@contextlib.contextmanager
def vital(role: str) -> Iterator[None]:
    """For calls to a role without which no other can go on."""
    try:
        yield
    except (RayError, TimeoutError) as error:
        raise_own_fault(role, error)
        raise BackendLost(f"{role} was lost ({why(error)})") from error


def why(error: Exception) -> str:
    text = str(error)
    if isinstance(error, TimeoutError):
        return "it hung"
    if isinstance(error, RayTaskError) and isinstance(error.cause, GroupError):
        return f"the learners lost touch: {error.cause}"
    if "low on memory" in text:
        return "its node ran out of memory"
    return "its node was lost" if "node has died" in text else "its process was killed or crashed"


def close_environments(calls: list[Any]) -> None:
    """Give the calls that close them a moment, before their roles are killed."""
    if calls:
        ray.wait(calls, num_returns=len(calls), timeout=_CLOSING_SECONDS)
