"""The driver's loop for a network: watch the roles, evaluate, checkpoint, and recover."""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from learner.hardware import using_threads
from learner.spec import part_of
from qfleet.backends import runtime
from qfleet.backends.protocol import Backend, BackendLost, Heartbeat
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import Settings
from qfleet.errors import RunFailed
from qfleet.monitoring.diagnostics import Diagnostics
from qfleet.monitoring.display import Display
from qfleet.planning.machine import Machine
from qfleet.planning.plan import GB, Plan, make_plan
from qfleet.results import Result
from qfleet.storage.checkpoints import Snapshot
from qfleet.storage.run_dir import RunDir
from qfleet.training.evaluator import Verdict
from qfleet.training.run import Progress, Session
from qfleet.training.scheduler import EvalScheduler

_LOG_SECONDS = 1.0
_MOST_RESTARTS = 5  # of the fleet in a row, from one checkpoint


def train(
    config: ResolvedConfig[Settings],
    display: Display,
    started: float,
    encoder: Callable[[], Any] | None = None,
) -> Result:
    settings = config.settings
    on_cluster = not settings.deterministic and runtime.on_cluster(settings.address)
    machine = Machine.measure(RunDir(settings.run_dir or "runs").path)
    plan = make_plan(config, machine, on_cluster, encoder)
    runtime.check_address(settings.address)
    run = RunDir.choose(settings)
    session = Session(config, plan.collector.network, settings.learner.gamma, run, display, started)
    with session.opened():
        with contextlib.ExitStack() as stack:
            if settings.deterministic:
                stack.enter_context(using_threads(plan.threads))
            else:
                workers = plan.actors + 2
                stack.enter_context(
                    runtime.connected(settings.address, machine, workers, settings.env)
                )
                session.stop.install()
            _supervise(session, plan, on_cluster)
        return session.conclude()


def _supervise(session: Session, plan: Plan, on_cluster: bool) -> None:
    """Train to the end, starting the backend again from the last checkpoint whenever it is lost."""
    failed_from: list[int] = []
    while True:
        start = session.resume()
        steps = session.tally.steps
        if start:
            session.latest = session.policy(part_of(start.learner, "acting"), steps)
        if session.stop:
            return
        try:
            with contextlib.closing(make_backend(session, plan, start, on_cluster)) as backend:
                del start  # it holds a copy of the whole replay
                if not failed_from:
                    session.announce(backend.describe() | _memory_facts(plan))
                _Loop(session, plan, backend).run()
            return
        except BackendLost as lost:
            failed_from.append(steps)
            if failed_from.count(steps) >= _MOST_RESTARTS:
                raise RunFailed(f"{lost}, {_MOST_RESTARTS} times in a row.") from lost
            what = (
                "the last checkpoint stands"
                if session.stop
                else "going back to the last checkpoint"
            )
            session.display.say(f"{str(lost).capitalize()}; {what}.")


def make_backend(session: Session, plan: Plan, start: Snapshot | None, on_cluster: bool) -> Backend:
    if plan.settings.deterministic:
        from qfleet.backends.lockstep import Lockstep  # imports torch

        return Lockstep(plan, start, session.tally.episodes)
    from qfleet.backends.fleet import Fleet  # imports Ray

    return Fleet(plan, start, on_cluster, lambda: bool(session.stop))


def _memory_facts(plan: Plan) -> dict[str, str]:
    machine = plan.machine
    room = (
        f" in at most {plan.replay_bytes / GB:.1f} GB" if plan.replay_bytes < float("inf") else ""
    )
    return {
        "Machine": f"{machine.cores} cores, {machine.memory / GB:.1f} GB of memory free",
        "Replay": f"{plan.settings.replay.capacity:,} transitions{room}",
    }


class _Loop:
    """Evaluations and checkpoints run on threads, so that the roles are never left without work."""

    def __init__(self, session: Session, plan: Plan, backend: Backend) -> None:
        self._session, self._plan, self._backend = session, plan, backend
        self._diagnostics = Diagnostics(plan.settings)
        cores = None if plan.settings.deterministic else plan.machine.cores
        self._schedule = EvalScheduler(plan.settings, session.tally, cores)
        self._threads = ThreadPoolExecutor(2)
        self._evaluation: Future[Verdict | None] | None = None
        self._saving: Future[Progress] | None = None
        self._over = False
        self._logged = self._saved = time.monotonic()

    def run(self) -> None:
        session = self._session
        with self._threads:
            try:
                if session.latest is None:  # so that there is a checkpoint from the start
                    self._checkpoint()
                while not (session.stop or session.evaluator.reached or session.tally.spent()):
                    heartbeat = self._backend.advance()
                    self._absorb(heartbeat)
                    if heartbeat.finished:
                        break
                    self._evaluate()
                    if time.monotonic() - self._saved >= self._plan.settings.checkpoint_seconds:
                        self._checkpoint()
            finally:
                self._over = True
        self._collect()
        self._log()
        session.update(self._save()())

    def _absorb(self, heartbeat: Heartbeat) -> None:
        session, replay, learner = self._session, heartbeat.replay, heartbeat.learner
        began = replay.steps and not session.totals.steps
        session.update(
            Progress(
                replay.steps, learner.updates, learner.samples, replay.transitions, replay.nbytes
            )
        )
        for report in heartbeat.actors:
            session.tally.add(report.episodes)
            session.tally.rewarded |= report.rewarded
        for notice in heartbeat.notices:
            session.display.say(notice)
        self._diagnostics.add(heartbeat)
        self._collect()
        if began or time.monotonic() - self._logged >= _LOG_SECONDS:
            self._log()

    def _log(self) -> None:
        self._logged = time.monotonic()
        self._session.log(
            self._diagnostics.read(), self._diagnostics.bottleneck(self._session.tally.rewarded)
        )

    def _collect(self) -> None:
        """Take what the threads have finished, and raise what they raised."""
        if self._saving and self._saving.done():
            self._saving.result()
            self._saving = None
        if self._evaluation and self._evaluation.done():
            verdict = self._evaluation.result()
            self._schedule.end(verdict.score.steps if verdict else None)
            self._session.record(verdict)
            self._evaluation = None

    def _evaluate(self) -> None:
        session = self._session
        if self._evaluation or not session.totals.updates or session.evaluator.reached:
            return
        if self._schedule.due(session.evaluator.last_steps):
            weights, steps = self._backend.weights(), session.tally.steps
            cancelled = self._schedule.begin(lambda: self._over or bool(session.stop))
            self._evaluation = self._threads.submit(
                lambda: session.evaluator.assess(session.policy(weights(), steps), cancelled)
            )
            if self._plan.settings.deterministic:
                self._evaluation.result()
                self._collect()

    def _checkpoint(self) -> None:
        if self._saving is None:
            self._saved = time.monotonic()
            self._saving = self._threads.submit(self._save())

    def _save(self) -> Callable[[], Progress]:
        save = self._session.saver()
        fetch = self._backend.snapshot(self._session.checkpoints.saved_until)

        def write() -> Progress:
            snapshot = fetch()
            return save(snapshot, part_of(snapshot.learner, "acting"))

        return write
