"""Starts the roles as Ray actors, keeps them working, and replaces actors that die or hang.

Each role works in short calls, two queued at a time, so it never waits for the driver, each reply
is a heartbeat, and configs for weights or state slip in between.
"""

import contextlib
import dataclasses
import functools
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.exceptions import ActorDiedError, GetTimeoutError, RayError, RayTaskError

from actors.service import ActorService
from learner.service import LearnerService
from learner.spec import Weights
from learner.stats import LearnerStats
from qfleet.backends.placement import ClusterPlacement, LocalPlacement
from qfleet.backends.protocol import BackendLost, Heartbeat
from qfleet.errors import RunFailed
from qfleet.planning.plan import Plan
from qfleet.storage.checkpoints import Snapshot
from replay.chunk import Chunk
from replay.service import ReplayService

_SHIFT = 0.4  # seconds of work in one call
_FIRST_SHIFT = 0.001  # its reply says that the role has started
_START_SECONDS = 120  # allowed on top of the silence, for imports and environments
_MOST_DEATHS = 5  # of one actor in a row, without a chunk of work between them
_STOP_SECONDS = 8
_CENSUS_SECONDS = 3
_STAGE_BYTES = 32_000_000


class _Worker:
    """An actor or the learner, with its calls in flight."""

    def __init__(self, handle: Any, deaths: int = 0) -> None:
        self.handle, self.deaths = handle, deaths
        self._calls = deque(
            handle.work.remote(seconds) for seconds in (_FIRST_SHIFT, _SHIFT, _SHIFT)
        )
        self._heard = time.monotonic() + _START_SECONDS

    def reports(self, patience: float) -> Iterator[Any]:
        """The replies that are in. Raises RayError if it failed, or TimeoutError if it hangs."""
        while ray.wait([self._calls[0]], timeout=0)[0]:
            report = ray.get(self._calls.popleft())
            if len(self._calls) < 2:
                self._calls.append(self.handle.work.remote(_SHIFT))
            self._heard = time.monotonic()
            yield report
        if time.monotonic() - self._heard > patience:
            raise TimeoutError(f"silent for {patience:g} s")


class Fleet:
    def __init__(
        self, plan: Plan, start: Snapshot | None, on_cluster: bool, stopping: Callable[[], bool]
    ) -> None:
        self._plan, self._patience, self._stopping = plan, plan.settings.hang_seconds, stopping
        self._placement = (ClusterPlacement if on_cluster else LocalPlacement)(plan)
        self._replay: Any = None
        self._learner: _Worker | None = None
        self._actors: list[_Worker] = []
        self._learner_stats = LearnerStats()
        self._polled = self._counted = time.monotonic()
        try:
            with _vital("the fleet"):
                self._start(start)
        except BaseException:
            self.close()
            raise

    def _start(self, start: Snapshot | None) -> None:
        plan, placement = self._plan, self._placement
        make_store = functools.partial(plan.make_store, placement.replay_bytes)
        self._replay = ray.remote(ReplayService).options(**placement.replay()).remote(make_store)
        if start and start.buffer:
            self._learner_stats = LearnerStats(
                int(start.learner["updates"]), int(start.learner["samples"])
            )
            for chunks in _groups(start.buffer.chunks):
                self._get(self._replay.stage.remote(chunks), _START_SECONDS)
            bare = dataclasses.replace(start.buffer, chunks={})
            self._get(
                self._replay.restore.remote(bare, self._learner_stats.samples), _START_SECONDS
            )

        device = plan.settings.device if placement.gpu else "cpu"
        learner: Any = ray.remote(LearnerService).options(**placement.learner())
        handle = learner.remote(
            plan.trainer, device, placement.threads, self._replay, start and start.learner
        )
        description = handle.describe.remote()
        self._learner = _Worker(handle)
        self._resize()
        self._description = self._get(description, _START_SECONDS)

    def describe(self) -> dict[str, str]:
        return {"Learner": self._description, "Actors": str(len(self._actors))}

    def advance(self) -> Heartbeat:
        assert self._learner is not None
        time.sleep(max(self._polled + _SHIFT * 0.75 - time.monotonic(), 0))
        with _vital("the replay"):
            status, busy = self._get(self._replay.status.remote())
        before, self._polled = self._polled, time.monotonic()
        with _vital("the learner"):
            for report in self._learner.reports(self._patience):
                self._learner_stats = report
        idle = max(1 - busy / (self._polled - before), 0)
        heartbeat = Heartbeat(status, self._learner_stats, replay_waited=idle)

        for index, actor in enumerate(self._actors):
            try:
                for report in actor.reports(self._patience):
                    heartbeat.actors.append(report)
                    actor.deaths *= not report.delivered
            except (RayError, TimeoutError) as error:
                heartbeat.notices.append(self._replace(index, error))
        if self._polled - self._counted > _CENSUS_SECONDS:
            count = len(self._actors)
            with _vital("the cluster"):
                self._resize()
            if len(self._actors) != count:
                heartbeat.notices.append(
                    f"The cluster changed; now {len(self._actors)} actors play."
                )
        return heartbeat

    def weights(self) -> Callable[[], Weights]:
        assert self._learner is not None
        return functools.partial(self._fetch, self._learner.handle.weights.remote())

    def snapshot(self, since: int) -> Callable[[], Snapshot]:
        assert self._learner is not None
        learner, replay = self._learner.handle.state.remote(), self._replay
        # The replay's state is the later, so it holds every step that the learner has trained on.
        return lambda: Snapshot(self._fetch(learner), self._fetch(replay.state.remote(since)))

    def close(self) -> None:
        workers = [*self._actors, self._learner]
        for handle in (*(worker.handle for worker in workers if worker), self._replay):
            if handle is not None:
                ray.kill(handle)
        self._placement.release()

    def _get(self, ref: Any, extra: float = 0) -> Any:
        """Once the run is stopping, patience is short: the signal may have ended Ray too."""
        deadline = time.monotonic() + self._patience + extra
        while time.monotonic() < deadline:
            with contextlib.suppress(GetTimeoutError):
                return ray.get(ref, timeout=0.5)
            if self._stopping():
                deadline = min(deadline, time.monotonic() + _STOP_SECONDS)
        raise TimeoutError

    def _fetch(self, ref: Any) -> Any:
        with _vital("the fleet"):
            return self._get(ref)

    def _spawn(self, index: int, actors: int, deaths: int = 0) -> _Worker:
        actor: Any = ray.remote(ActorService).options(**self._placement.actor(index))
        handle = actor.remote(self._plan.collector, index, actors, self._replay, os.getcwd())
        return _Worker(handle, deaths)

    def _resize(self) -> None:
        wanted, self._counted = self._placement.actors_wanted(), time.monotonic()
        while len(self._actors) > wanted:
            ray.kill(self._actors.pop().handle)
        while len(self._actors) < wanted:
            self._actors.append(self._spawn(len(self._actors), wanted))

    def _replace(self, index: int, error: Exception) -> str:
        _raise_own_fault(f"actor {index}", error)
        dead = self._actors[index]
        ray.kill(dead.handle)
        if dead.deaths + 1 >= _MOST_DEATHS:
            raise RunFailed(f"actor {index} died {_MOST_DEATHS} times in a row: {_why(error)}")
        self._actors[index] = self._spawn(index, len(self._actors), dead.deaths + 1)
        return f"Actor {index} was lost ({_why(error)}); a new one takes its place."


def _raise_own_fault(role: str, error: Exception) -> None:
    """An exception from a role's code would only be raised again, so it ends the run."""
    cause = getattr(error, "cause", None)
    if isinstance(error, RayTaskError) and not isinstance(cause, RayError):
        raise RunFailed(f"{role} raised {type(cause).__name__}: {cause}") from error
    if isinstance(error, ActorDiedError) and error.actor_init_failed:
        last_line = str(error).strip().splitlines()[-1]
        if "ray.exceptions." not in str(error):
            raise RunFailed(f"{role} could not start: {last_line}") from error


def _why(error: Exception) -> str:
    text = str(error)
    if isinstance(error, TimeoutError):
        return "it hung"
    if "low on memory" in text:
        return "its node ran out of memory"
    return "its node was lost" if "node has died" in text else "its process was killed or crashed"


@contextlib.contextmanager
def _vital(role: str) -> Iterator[None]:
    try:
        yield
    except (RayError, TimeoutError) as error:
        _raise_own_fault(role, error)
        raise BackendLost(f"{role} was lost ({_why(error)})") from error


def _groups(chunks: dict[int, Chunk]) -> Iterator[dict[int, Chunk]]:
    group, size = {}, 0
    for key, chunk in chunks.items():
        group[key], size = chunk, size + chunk.nbytes
        if size >= _STAGE_BYTES:
            yield group
            group, size = {}, 0
    yield group
