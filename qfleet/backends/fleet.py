"""Starts the roles as Ray actors, keeps them working, and replaces actors that die or hang."""

import contextlib
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError

from actors.collector import ActorStats
from actors.service import ActorService
from learner.spec import Weights, has_policy
from learner.stats import LearnerStats
from qfleet.backends import faults
from qfleet.backends.faults import START_SECONDS, vital
from qfleet.backends.learners import Learners
from qfleet.backends.placement import ClusterPlacement, LocalPlacement
from qfleet.backends.protocol import Heartbeat
from qfleet.backends.shared_chunks import ChunkSharer
from qfleet.backends.worker import SHIFT, Worker
from qfleet.monitoring.diagnostics import Diagnostics
from qfleet.planning.balance import Growth
from qfleet.planning.plan import Plan
from qfleet.storage.checkpoints import Snapshot
from replay.chunk import paged
from replay.service import ReplayService

_NOTICED_SILENCE = 5  # seconds, after which the progress line names the role
_STOP_SECONDS = 8
_CENSUS_SECONDS = 3


class Fleet:
    log_seconds = 1.0

    def __init__(
        self, plan: Plan, start: Snapshot | None, on_cluster: bool, stopping: Callable[[], bool]
    ) -> None:
        self._plan, self._patience, self._stopping = plan, plan.settings.hang_seconds, stopping
        self._placement = (ClusterPlacement if on_cluster else LocalPlacement)(plan)
        self._replay: Any = None
        self._learners: Learners | None = None
        self._actors: list[Worker] = []
        self._learner_stats, self._diagnostics = LearnerStats(), Diagnostics(plan.settings)
        self._deaths = faults.ActorDeaths(start.progress.steps if start else 0)
        self._growth, self._advised = Growth(), False
        self._fetching = ThreadPoolExecutor(2)
        self._polled = self._counted = time.monotonic()
        try:
            with vital("the fleet"):
                self._start(start)
        except BaseException:
            self.close()
            raise

    def _start(self, start: Snapshot | None) -> None:
        plan, placement = self._plan, self._placement
        make_store = plan.store_maker(
            placement.replay_bytes, placement.actors_wanted(), placement.learners
        )
        replay: Any = ray.remote(ReplayService).options(**placement.replay())
        pack = ChunkSharer() if placement.learners > 1 else None
        self._replay = replay.remote(make_store, bool(start and has_policy(start.learner)), pack)
        if start and start.buffer:
            self._learner_stats = LearnerStats(start.progress.updates, start.progress.samples)
            for page in paged(start.buffer.chunks):
                self._fetch("the replay", self._replay.stage.remote(page), START_SECONDS)
            state = start.without_chunks().buffer, start.episodes, start.progress.samples
            self._fetch("the replay", self._replay.restore.remote(*state), START_SECONDS)

        self._learners = learners = Learners(
            placement, self._replay, start.learner if start else None
        )
        self._resize()
        self._description = self._fetch(learners.first.name, learners.description, START_SECONDS)

    def describe(self) -> dict[str, str]:
        threads, learners = self._plan.collector.threads, self._placement.learners
        actors = f"{len(self._actors)}{f', with {threads} emulator threads each' * (threads > 1)}"
        return {
            "Learner": f"{learners}, each on " * (learners > 1) + self._description,
            "Actors": actors,
        }

    @property
    def _first_learner(self) -> Worker:
        assert self._learners is not None
        return self._learners.first

    def advance(self) -> Heartbeat:
        time.sleep(max(self._polled + SHIFT * 0.75 - time.monotonic(), 0))
        replay, busy = self._fetch("the replay", self._replay.status.remote())
        before, self._polled = self._polled, time.monotonic()
        with vital(self._first_learner.name):
            learner = list(self._first_learner.replies(self._patience))
        self._learner_stats = learner[-1] if learner else self._learner_stats

        actors, notices = list[ActorStats](), []
        for index, actor in enumerate(self._actors):
            try:
                actors.extend(actor.replies(self._patience))
            except (RayError, TimeoutError) as error:
                notices.append(self._replace(index, error, replay.steps))
        self._growth.add(learner, actors)
        if self._polled - self._counted > _CENSUS_SECONDS:
            with vital("the cluster"):
                notices += self._census()

        waited = max(1 - busy / (self._polled - before), 0)
        self._diagnostics.add(replay, self._learner_stats, actors, waited)
        rewarded = any(actor.rewarded for actor in actors)
        return Heartbeat.of(replay, self._learner_stats, rewarded, notices)

    def metrics(self) -> dict[str, float]:
        return self._diagnostics.read()

    def bottleneck(self) -> str:
        for worker in (self._first_learner, *self._actors):
            if worker.silence > _NOTICED_SILENCE:
                return f"{worker.name} has been silent for {worker.silence:.0f} s"
        if all(actor.silence < 0 for actor in self._actors):
            return "waiting for the actors to start"
        return self._diagnostics.bottleneck()

    def weights(self) -> Future[Weights]:
        learner = self._first_learner
        return self._fetching.submit(self._fetch, learner.name, learner.handle.weights.remote())

    def resume(self) -> None:
        self._fetch("the replay", self._replay.resume.remote())

    def snapshot(self, since: int) -> Future[Snapshot]:
        state = self._first_learner.handle.state.remote()
        return self._fetching.submit(self._snapshot, state, since)

    def _snapshot(self, learner: Any, since: int) -> Snapshot:
        """The replay's state is the later, so it holds every step that was trained on."""
        state = self._fetch(self._first_learner.name, learner)
        buffer, episodes, recent = self._fetch("the replay", self._replay.state.remote(since))
        pages = iter(lambda: self._fetch("the replay", self._replay.next_page.remote()), None)
        return Snapshot(state, buffer, episodes, recent, pages)

    def close(self) -> None:
        if self._learners:
            self._learners.kill()
        if self._replay is not None:
            ray.kill(self._replay)
        answering = [actor.handle for actor in self._actors if 0 <= actor.silence < self._patience]
        if self._plan.config.env.kind != "atari":
            faults.close_environments([handle.close.remote() for handle in answering])
        for worker in filter(None, [self._learners, *self._actors]):
            worker.end()
        self._fetching.shutdown()
        self._placement.release()

    def _get(self, ref: Any, extra: float = 0) -> Any:
        """Once the run is stopping, patience is short: the signal may have ended Ray too."""
        deadline = time.monotonic() + self._patience + extra
        while time.monotonic() < deadline:
            if self._learners:
                self._learners.check()
            with contextlib.suppress(GetTimeoutError):
                return ray.get(ref, timeout=0.5)
            if self._stopping():
                deadline = min(deadline, time.monotonic() + _STOP_SECONDS)
        raise TimeoutError

    def _fetch(self, role: str, ref: Any, extra: float = 0) -> Any:
        with vital(role):
            return self._get(ref, extra)

    def _spawn(self, index: int, actors: int) -> Worker:
        actor: Any = ray.remote(ActorService).options(**self._placement.actor(index))
        handle = actor.remote(self._plan.collector, index, actors, self._replay, os.getcwd())
        return Worker(f"actor {index}", handle)

    def _census(self) -> list[str]:
        count, asked = len(self._actors), self._growth.actors
        if all(actor.silence >= 0 for actor in self._actors):
            self._growth.review(count, self._placement.idle_cores)
        self._resize()
        why = "The learner was waiting" if self._growth.actors != asked else "The cluster changed"
        notices = [f"{why}; now {len(self._actors)} actors play."] * (len(self._actors) != count)
        if self._growth.learner_is_limit and not self._advised:
            self._advised = True
            notices += filter(None, [self._placement.advice()])
        return notices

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
