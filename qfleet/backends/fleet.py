"""Starts the roles as Ray actors, keeps them working, and replaces actors that die or hang.

Each role works in short calls, two queued at a time, so it never waits for the driver, each reply
is a heartbeat, and requests for weights or state slip in between.
"""

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError

from actors.collector import ActorStats
from actors.service import ActorService
from learner.service import LearnerService
from learner.spec import Weights, has_policy
from learner.stats import LearnerStats
from qfleet.backends import faults
from qfleet.backends.faults import START_SECONDS
from qfleet.backends.placement import ClusterPlacement, LocalPlacement
from qfleet.backends.protocol import BackendLost, Heartbeat
from qfleet.monitoring.diagnostics import Diagnostics
from qfleet.planning.balance import Growth
from qfleet.planning.plan import Plan
from qfleet.storage.checkpoints import Snapshot
from replay.chunk import paged
from replay.service import ReplayService

_SHIFT = 0.4  # seconds of work in one call
_FIRST_SHIFT = 0.001  # its reply says that the role has started
_NOTICED_SILENCE = 5  # seconds, after which the progress line names the role
_STOP_SECONDS = 8
_CENSUS_SECONDS = 3


class _Worker:
    """An actor or the learner, with its calls in flight."""

    def __init__(self, name: str, handle: Any) -> None:
        self.name, self.handle = name, handle
        self._calls = deque(
            handle.work.remote(seconds) for seconds in (_FIRST_SHIFT, _SHIFT, _SHIFT)
        )
        self._heard = time.monotonic() + START_SECONDS

    @property
    def silence(self) -> float:
        return time.monotonic() - self._heard

    def replies(self, patience: float) -> Iterator[Any]:
        """Those that are in. Raises RayError if it failed, or TimeoutError if it hangs."""
        while ray.wait([self._calls[0]], timeout=0)[0]:
            call = self._calls.popleft()
            if len(self._calls) < 2:
                self._calls.append(self.handle.work.remote(_SHIFT))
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
        """Ray prints the failure of any call whose reply was never asked for."""
        ray.kill(self.handle)
        for call in ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0.05)[0]:
            with contextlib.suppress(RayError):
                ray.get(call, timeout=0)


class Fleet:
    log_seconds = 1.0

    def __init__(
        self, plan: Plan, start: Snapshot | None, on_cluster: bool, stopping: Callable[[], bool]
    ) -> None:
        self._plan, self._patience, self._stopping = plan, plan.settings.hang_seconds, stopping
        self._placement = (ClusterPlacement if on_cluster else LocalPlacement)(plan)
        self._replay: Any = None
        self._learner: _Worker | None = None
        self._actors: list[_Worker] = []
        self._learner_stats, self._diagnostics = LearnerStats(), Diagnostics(plan.settings)
        self._deaths = faults.ActorDeaths(start.progress.steps if start else 0)
        self._growth = Growth()
        self._fetching = ThreadPoolExecutor(2)
        self._polled = self._counted = time.monotonic()
        try:
            with _vital("the fleet"):
                self._start(start)
        except BaseException:
            self.close()
            raise

    def _start(self, start: Snapshot | None) -> None:
        plan, placement = self._plan, self._placement
        make_store = plan.store_maker(placement.replay_bytes, placement.actors_wanted())
        replay: Any = ray.remote(ReplayService).options(**placement.replay())
        self._replay = replay.remote(make_store, bool(start and has_policy(start.learner)))
        if start and start.buffer:
            self._learner_stats = LearnerStats(start.progress.updates, start.progress.samples)
            for page in paged(start.buffer.chunks):
                self._fetch("the replay", self._replay.stage.remote(page), START_SECONDS)
            state = start.without_chunks().buffer, start.episodes, start.progress.samples
            self._fetch("the replay", self._replay.restore.remote(*state), START_SECONDS)

        device = "cuda" if placement.gpu else "cpu"
        learner: Any = ray.remote(LearnerService).options(**placement.learner())
        handle = learner.remote(
            placement.trainer, device, placement.threads, self._replay, start and start.learner
        )
        description = handle.describe.remote()
        self._learner = _Worker("the learner", handle)
        self._resize()
        self._description = self._fetch("the learner", description, START_SECONDS)

    def describe(self) -> dict[str, str]:
        threads = self._plan.collector.threads
        actors = f"{len(self._actors)}{f', with {threads} emulator threads each' * (threads > 1)}"
        return {"Learner": self._description, "Actors": actors}

    def advance(self) -> Heartbeat:
        assert self._learner is not None
        time.sleep(max(self._polled + _SHIFT * 0.75 - time.monotonic(), 0))
        replay, busy = self._fetch("the replay", self._replay.status.remote())
        before, self._polled = self._polled, time.monotonic()
        with _vital("the learner"):
            learner = list(self._learner.replies(self._patience))
        self._learner_stats = learner[-1] if learner else self._learner_stats

        actors, notices = list[ActorStats](), []
        for index, actor in enumerate(self._actors):
            try:
                actors.extend(actor.replies(self._patience))
            except (RayError, TimeoutError) as error:
                notices.append(self._replace(index, error, replay.steps))
        self._growth.add(learner, actors)
        if self._polled - self._counted > _CENSUS_SECONDS:
            with _vital("the cluster"):
                notices += self._census()

        waited = max(1 - busy / (self._polled - before), 0)
        self._diagnostics.add(replay, self._learner_stats, actors, waited)
        rewarded = any(actor.rewarded for actor in actors)
        return Heartbeat.of(replay, self._learner_stats, rewarded, notices)

    def metrics(self) -> dict[str, float]:
        return self._diagnostics.read()

    def bottleneck(self) -> str:
        for worker in (self._learner, *self._actors):
            if worker and worker.silence > _NOTICED_SILENCE:
                return f"{worker.name} has been silent for {worker.silence:.0f} s"
        if all(actor.silence < 0 for actor in self._actors):
            return "waiting for the actors to start"
        return self._diagnostics.bottleneck()

    def weights(self) -> Future[Weights]:
        assert self._learner is not None
        ref = self._learner.handle.weights.remote()
        return self._fetching.submit(self._fetch, "the learner", ref)

    def resume(self) -> None:
        self._fetch("the replay", self._replay.resume.remote())

    def snapshot(self, since: int) -> Future[Snapshot]:
        assert self._learner is not None
        return self._fetching.submit(self._snapshot, self._learner.handle.state.remote(), since)

    def _snapshot(self, learner: Any, since: int) -> Snapshot:
        """The replay's state is the later, so it holds every step that was trained on."""
        state = self._fetch("the learner", learner)
        buffer, episodes, recent = self._fetch("the replay", self._replay.state.remote(since))
        pages = iter(lambda: self._fetch("the replay", self._replay.next_page.remote()), None)
        return Snapshot(state, buffer, episodes, recent, pages)

    def close(self) -> None:
        for handle in (self._learner.handle if self._learner else None, self._replay):
            if handle is not None:
                ray.kill(handle)
        answering = [actor.handle for actor in self._actors if 0 <= actor.silence < self._patience]
        if self._plan.config.env.kind != "atari":
            faults.close_environments([handle.close.remote() for handle in answering])
        for worker in filter(None, [self._learner, *self._actors]):
            worker.end()
        self._fetching.shutdown()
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

    def _fetch(self, role: str, ref: Any, extra: float = 0) -> Any:
        with _vital(role):
            return self._get(ref, extra)

    def _spawn(self, index: int, actors: int) -> _Worker:
        actor: Any = ray.remote(ActorService).options(**self._placement.actor(index))
        handle = actor.remote(self._plan.collector, index, actors, self._replay, os.getcwd())
        return _Worker(f"actor {index}", handle)

    def _census(self) -> list[str]:
        count, asked = len(self._actors), self._growth.actors
        if all(actor.silence >= 0 for actor in self._actors):
            self._growth.review(count, self._placement.idle_cores)
        self._resize()
        why = "The learner was waiting" if self._growth.actors != asked else "The cluster changed"
        return [f"{why}; now {len(self._actors)} actors play."] * (len(self._actors) != count)

    def _resize(self) -> None:
        wanted, self._counted = self._placement.actors_wanted(self._growth.actors), time.monotonic()
        while len(self._actors) > wanted:
            ray.kill(self._actors.pop().handle)
        while len(self._actors) < wanted:
            self._actors.append(self._spawn(len(self._actors), wanted))

    def _replace(self, index: int, error: Exception, steps: int) -> str:
        dead, why = self._actors[index], faults.why(error)
        faults.raise_own_fault(dead.name, error)
        ray.kill(dead.handle)
        self._deaths.add(index, steps, why)
        self._actors[index] = self._spawn(index, len(self._actors))
        return f"Actor {index} was lost ({why}); a new one takes its place."


@contextlib.contextmanager
def _vital(role: str) -> Iterator[None]:
    try:
        yield
    except (RayError, TimeoutError) as error:
        faults.raise_own_fault(role, error)
        raise BackendLost(f"{role} was lost ({faults.why(error)})") from error
