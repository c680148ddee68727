"""The driver's loop: watch the roles, log, evaluate and commit, until the run ends."""

import contextlib
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from actors.envs.spec import EnvError
from learner.spec import Weights
from qfleet.backends.launchers import Launcher
from qfleet.backends.protocol import (
    Backend,
    BackendLost,
    EvalHost,
    EvaluatorLost,
    Heartbeat,
    run_now,
)
from qfleet.errors import Cancelled
from qfleet.monitoring.display import Display
from qfleet.policy import Policy
from qfleet.results import Evaluation
from qfleet.storage.checkpoints import Snapshot
from qfleet.training.evaluator import EvalState, Evaluator
from qfleet.training.rollouts import Rollouts
from qfleet.training.run import DriverState, Run
from qfleet.training.scheduler import EvalScheduler
from qfleet.training.signals import StopSignals


class _Outcome(NamedTuple):
    state: EvalState
    evaluation: Evaluation | None = None  # a challenger's own, as are the exact figures
    exact: dict[str, float] | None = None
    candidate: Policy | None = None  # that passed a probe


def log_evaluation(run: Run, steps: int, evaluation: Evaluation, exact: dict[str, float]) -> None:
    """At the policy's own step, which rises from one evaluation to the next."""
    values = {"eval/return": evaluation.mean, "eval/episodes": evaluation.episodes}
    values |= {f"exact/{name}": value for name, value in exact.items()}
    run.metrics.scalars(steps, run.tracker.seconds, values)


class Loop:
    """On Ray, evaluations and commits run on threads, so that no role is left without work."""

    def __init__(
        self,
        run: Run,
        backend: Backend,
        launcher: Launcher,
        host: EvalHost,
        stop: StopSignals,
        display: Display,
    ) -> None:
        self._run, self._backend, self._stop, self._display = run, backend, stop, display
        settings, self._period = run.config.settings, launcher.checkpoint_seconds
        evaluated, self._ending = run.eval_state.evaluated, False
        self._scheduler = EvalScheduler(
            settings, run.tracker, evaluated, launcher.cores, launcher.eval_cost
        )
        self._rollouts = Rollouts(
            host, display, lambda: self._ending or bool(stop), self._scheduler, not launcher.cores
        )
        self._evaluator = Evaluator(settings, self._rollouts.play)
        self._threads, self._is_cramped = ThreadPoolExecutor(2), launcher.is_cramped
        self._submit: Any = self._threads.submit if launcher.cores else run_now
        self._evaluating: Future[_Outcome | None] | None = None
        self._committing: Future[None] | None = None
        self._unseen_info = set(run.config.env.info_keys)
        self._logged = self._committed = time.monotonic()

    def run(self) -> None:
        """Ends with a commit, unless the learner, the replay or the folder is at fault."""
        with self._threads:
            try:
                with contextlib.suppress(Cancelled):
                    self._train()
            except EnvError:  # what was learned before it is sound
                with contextlib.suppress(BackendLost):
                    self._last_commit()
                raise
            else:
                self._last_commit()
            finally:
                self._ending = True

    def _train(self) -> None:
        run = self._run
        if run.latest is None:  # so that there is a checkpoint from the start
            self._begin_commit()
        while not self._is_over():
            had_steps, heartbeat = run.tracker.progress.steps, self._advance()
            if heartbeat.finished:
                break
            began = heartbeat.progress.steps and not had_steps
            if began or time.monotonic() - self._logged >= self._backend.log_seconds:
                self._log()
            self._evaluate(heartbeat.paused_at)
            if self._committing and self._committing.done():
                self._await_commit()
            if not self._committing and time.monotonic() - self._committed >= self._period:
                self._begin_commit()
        if run.config.settings.eval.fixed:
            while self._evaluating and not (self._stop or run.callback.wants_stop):
                wait([self._evaluating], timeout=0.1)
                self._take_evaluations()

    def _advance(self) -> Heartbeat:
        heartbeat = self._backend.advance()
        self._run.claim.check()
        self._run.tracker.add(heartbeat)
        for notice in heartbeat.notices:
            self._display.say(notice)
        self._log_returns()
        return heartbeat

    def _is_over(self) -> bool:
        run = self._run
        is_late = run.config.settings.is_late(run.tracker.seconds)
        return bool(self._stop) or run.callback.wants_stop or run.eval_state.reached or is_late

    def _log_returns(self, is_last: bool = False) -> None:
        tracker, metrics = self._run.tracker, self._run.metrics
        for step, episodes, values in tracker.curve.points(tracker.progress.steps, is_last):
            metrics.episodes(episodes)
            metrics.scalars(step, tracker.seconds, values)
            self._unseen_info -= {key for episode in episodes for key, _ in episode.info}

    def _log(self) -> None:
        tracker, self._logged = self._run.tracker, time.monotonic()
        unrewarded = tracker.progress.updates and not tracker.rewarded
        hint = "no reward seen yet, so there is nothing to learn from" if unrewarded else ""
        line = tracker.line(hint or self._backend.bottleneck())
        values = {"charts/SPS": line.speed} | self._backend.metrics()
        self._run.metrics.scalars(line.steps, line.seconds, values)
        self._display.show(line)

    def _evaluate(self, paused_at: int | None) -> None:
        run, progress, scheduler = self._run, self._run.tracker.progress, self._scheduler
        if not self._evaluating and (paused_at or (progress.updates and scheduler.due())):
            scheduler.begin()
            weights, steps = self._backend.weights(), paused_at or progress.steps
            if paused_at:
                weights.result()
                self._backend.resume()
            self._evaluating = self._submit(self._challenge, run.eval_state, weights, steps)
        elif not self._evaluating and progress.updates and scheduler.probe_due():
            scheduler.begin("probe")
            weights = self._backend.weights()
            self._evaluating = self._submit(self._probe, run.eval_state, weights, progress.steps)
        self._take_evaluations()

    def _take_evaluations(self) -> None:
        run = self._run
        while self._evaluating and self._evaluating.done():
            if not (outcome := self._take_evaluation()):
                continue
            is_promising = outcome.evaluation and self._evaluator.may_have_reached(outcome.state)
            if outcome.candidate or is_promising:
                self._scheduler.begin("confirmation")
                self._evaluating = self._submit(self._confirm, run.eval_state, outcome.candidate)
                if outcome.candidate and self._is_cramped:
                    self._rest_until_evaluated()

    def _rest_until_evaluated(self) -> None:
        """The roles run out of calls, and leave their cores to the evaluator."""
        while self._evaluating and not (self._evaluating.done() or self._is_over()):
            wait([self._evaluating], timeout=0.1)
        self._advance()  # or they would seem to have fallen silent

    def _challenge(self, state: EvalState, weights: Future[Weights], steps: int) -> _Outcome | None:
        with contextlib.suppress(Cancelled), self._display.extra("evaluation", EvaluatorLost):
            policy = self._run.policy(weights.result(), steps)
            state, evaluation = self._evaluator.challenge(state, policy)
            return _Outcome(state, evaluation, self._rollouts.exact(policy))
        return None

    def _probe(self, state: EvalState, weights: Future[Weights], steps: int) -> _Outcome | None:
        with contextlib.suppress(Cancelled), self._display.extra("evaluation", EvaluatorLost):
            policy = self._run.policy(weights.result(), steps)
            return _Outcome(state, candidate=policy if self._evaluator.probe(policy) else None)
        return None

    def _confirm(self, state: EvalState, candidate: Policy | None) -> _Outcome | None:
        with contextlib.suppress(Cancelled), self._display.extra("evaluation", EvaluatorLost):
            return _Outcome(self._evaluator.confirm(state, candidate))
        return None

    def _take_evaluation(self) -> _Outcome | None:
        evaluating, self._evaluating = self._evaluating, None
        if not (evaluating and (outcome := evaluating.result())):
            return None
        self._run.eval_state = state = outcome.state
        if evaluation := outcome.evaluation:
            log_evaluation(self._run, state.evaluated, evaluation, outcome.exact or {})
            is_best = state.best is not None and state.best.steps == state.evaluated
            self._display.evaluation(
                f"Evaluation at step {state.evaluated:,}: {evaluation}{', the best' * is_best}"
            )
        return outcome

    def _begin_commit(self) -> None:
        self._committed, driver = time.monotonic(), self._run.driver_state()
        snapshot = self._backend.snapshot(self._run.saved_until)
        self._committing = self._submit(self._commit, driver, snapshot)

    def _commit(self, driver: DriverState, snapshot: Future[Snapshot]) -> None:
        self._run.commit(driver, snapshot.result())

    def _await_commit(self) -> None:
        committing, self._committing = self._committing, None
        if committing:
            committing.result()

    def _last_commit(self) -> None:
        """An evaluation that is still going is cancelled, and not waited for."""
        run, evaluating, self._ending = self._run, self._evaluating, True
        if evaluating and evaluating.done() and not evaluating.exception():
            self._take_evaluation()
        self._await_commit()
        snapshot = self._backend.snapshot(run.saved_until).result()
        run.tracker.curve.add(run.unheard(snapshot, run.tracker.progress.steps))
        run.tracker.progress = snapshot.progress
        self._log_returns(is_last=True)
        self._log()
        if self._unseen_info and run.tracker.mean_return is not None:
            keys = " or ".join(map(repr, sorted(self._unseen_info)))
            self._display.say(f"Warning: no episode's info had a number under {keys}.")
        run.commit(run.driver_state(), snapshot)
