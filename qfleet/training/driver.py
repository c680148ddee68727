"""One launch of a run, from its checks to its result."""

import contextlib
import dataclasses
from typing import Any

from actors.envs.spec import EnvError
from learner.hardware import DeviceError
from qfleet.backends.launchers import Launcher, make_launcher
from qfleet.backends.protocol import MOST_DEATHS, BackendLost, EvalHost, EvaluatorLost
from qfleet.config.resolve import ResolvedConfig
from qfleet.errors import Cancelled, QfleetError, RunFailed, restated
from qfleet.monitoring import board, messages
from qfleet.monitoring.display import Display
from qfleet.monitoring.loggers import Callback
from qfleet.policy import Policy
from qfleet.results import Evaluation, Result, Status
from qfleet.training.evaluator import Evaluator
from qfleet.training.loop import Loop, log_evaluation
from qfleet.training.rollouts import Rollouts
from qfleet.training.run import Run, open_run
from qfleet.training.signals import StopSignals


def train(
    config: ResolvedConfig[Any],
    display: Display,
    started: float,
    callback: Callback | None = None,
) -> Result:
    """A run that a signal stopped raises Interrupted or Terminated, once it is saved."""
    launcher, stop = make_launcher(config, display), StopSignals()
    from_python = bool(config.code())
    with open_run(config, launcher.network, display, started, callback) as run:
        if result := run.earlier_result():
            display.say(messages.nothing_to_train(result.steps, config.settings))
            messages.show_result(display, result, config.settings.kind, from_python)
            return result
        try:
            with stop, launcher.connected() as host, _Launch(run, host, stop, display) as launch:
                launch.train(launcher)
                result = launch.conclude()
                messages.show_result(display, result, config.settings.kind, from_python)
        except Exception as error:
            raise _failure(run, error) from error
    if run.callback.error:
        raise run.callback.error
    if stop:
        stopped = stop.exception()
        stopped.result = result
        raise stopped
    return result


def _failure(run: Run, error: Exception) -> QfleetError:
    if not isinstance(error, QfleetError | EnvError | DeviceError | EvaluatorLost):
        failure: QfleetError = RunFailed(f"{type(error).__name__}: {error}")
    elif run.claim.has_written or isinstance(error, RunFailed):
        failure = restated(error, RunFailed)
    else:
        failure = restated(error, QfleetError)
    run.fail(str(failure), error)
    return failure


class _Launch(contextlib.ExitStack):
    def __init__(self, run: Run, host: EvalHost, stop: StopSignals, display: Display) -> None:
        super().__init__()
        self._run, self._host, self._stop, self._display = run, host, stop, display
        self.callback(display.close)

    def train(self, launcher: Launcher) -> None:
        """Start the roles again from the last commit whenever they are lost.

        The run begins only once they are up, so whatever keeps them from starting changes nothing.
        """
        run, stop, lost_at = self._run, self._stop, list[int]()
        if run.is_over():
            self._display.say(messages.nothing_to_train(run.progress.steps, run.config.settings))
        while not (stop or run.callback.wants_stop or run.is_over()):
            try:
                backend = launcher.make_backend(run.starting_point(), lambda: bool(stop))
                with contextlib.closing(backend):
                    if not run.has_begun:
                        run.begin(backend.describe())
                        self._announce(backend.describe() | launcher.facts)
                    Loop(run, backend, launcher, self._host, stop, self._display).run()
                return
            except Cancelled:
                return
            except BackendLost as lost:
                lost_at.append(run.progress.steps)
                if lost_at.count(run.progress.steps) >= MOST_DEATHS:
                    raise RunFailed(f"{lost}, {MOST_DEATHS} times in a row.") from lost
                then = "the last checkpoint stands" if stop else "going back to the last checkpoint"
                self._display.say(f"{str(lost).capitalize()}; {then}.")
                run.rewind()

    def conclude(self) -> Result:
        """Give the latest policy its comparison, and score the best. Training is saved by now."""
        run, stop, display = self._run, self._stop, self._display
        display.close()
        stop.begin_closing()
        if not run.has_begun:
            run.begin(roles=None)
        if stop and not stop.is_due():
            display.say("Saved. Scoring the best policy; Ctrl-C again skips that.")
        spent, rollouts = run.is_over(), Rollouts(self._host, display, stop.is_due)
        picks = run.config.settings.eval.pick_best or run.eval_state.reached
        if run.eval_state.best is None or not picks:  # a sole policy needs no picking
            run.eval_state = dataclasses.replace(run.eval_state, best=run.latest)

        score, random, exact = None, None, {}
        with contextlib.suppress(Cancelled):
            score = self._evaluate(rollouts)
            if best := run.eval_state.best:
                exact = rollouts.exact(best)
                random = self._score_random(rollouts, best, score)
        best, evaluated = run.eval_state.best, run.eval_state.evaluated
        if score and best and evaluated < best.steps <= run.progress.steps:  # it has no point yet
            log_evaluation(run, best.steps, score, exact)
            run.eval_state = dataclasses.replace(run.eval_state, evaluated=best.steps)

        status: Status = "stopped"
        if score and (spent or run.eval_state.reached):
            status = "target_reached" if run.eval_state.reached else "finished"
        result = run.end(status, score, exact, random)
        if best and not stop:
            cancellable = Rollouts(self._host, display, lambda: bool(stop))
            with contextlib.suppress(Cancelled), display.extra("preview in TensorBoard"):
                for preview in cancellable.previews(best):
                    run.metrics.board.image(run.progress.steps, *preview)
        return result

    def _evaluate(self, rollouts: Rollouts) -> Evaluation | None:
        run, latest, state = self._run, self._run.latest, self._run.eval_state
        if latest is None or state.best is None:
            return None
        evaluator = Evaluator(run.config.settings, rollouts.play)
        is_new = latest.steps > state.evaluated and latest.steps != state.best.steps
        if is_new and not state.reached:
            run.eval_state, evaluation = evaluator.challenge(state, latest)
            log_evaluation(run, latest.steps, evaluation, rollouts.exact(latest))
        if (run.is_over() or not self._stop) and evaluator.may_have_reached(run.eval_state):
            run.eval_state = evaluator.confirm(run.eval_state)
        return evaluator.score(run.eval_state.best or latest)

    def _score_random(
        self, rollouts: Rollouts, best: Policy, score: Evaluation | None
    ) -> Evaluation | None:
        """Not where a target or a stop has said what the user wants. A slow simulator's first
        training episodes stand in for it."""
        run = self._run
        if score is None or self._stop or run.eval_state.reached:
            return None
        if best.env.is_slow:
            first = run.tracker.first_episodes
            return Evaluation.of(first, "the first training episodes") if len(first) > 1 else None
        with self._display.extra("score of a random policy", EvaluatorLost):
            return Evaluator(run.config.settings, rollouts.play).score_random(best, score.episodes)
        return None

    def _announce(self, roles: dict[str, str]) -> None:
        run, display = self._run, self._display
        facts = messages.opening(run.config, roles, run.folder.path, run.progress.steps)
        if run.config.settings.tensorboard:
            with display.extra("TensorBoard server"):
                facts["TensorBoard"] = self.enter_context(board.serving(run.folder.path))
        display.facts(facts)
        display.say()
        run.tracker.line()  # speed counts from here
