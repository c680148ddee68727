"""What every kind of run does around its learning: open, log, evaluate, save, and sum up."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

from learner.spec import NetworkSpec, Weights
from qfleet.config.resolve import ResolvedConfig
from qfleet.errors import QfleetError, RunFailed
from qfleet.monitoring import board, closing
from qfleet.monitoring.display import Display
from qfleet.monitoring.metrics import Metrics
from qfleet.policy import Policy
from qfleet.results import Evaluation, Result, Status
from qfleet.storage.checkpoints import Checkpoint, Checkpoints, Snapshot
from qfleet.storage.run_dir import RunDir, write_json
from qfleet.tools import drawing
from qfleet.training.evaluator import Evaluator, Verdict
from qfleet.training.progress import ProgressTracker
from qfleet.training.signals import StopSignals

_GRACE_SECONDS = 15  # for a last evaluation after Ctrl-C


@dataclasses.dataclass
class Progress:
    steps: int = 0
    updates: int = 0
    samples: int = 0
    replay_transitions: int = 0
    replay_bytes: int = 0

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Progress":
        updates, samples = (int(snapshot.learner[name]) for name in ("updates", "samples"))
        if buffer := snapshot.buffer:
            return cls(buffer.end, updates, samples, buffer.end - buffer.first, buffer.nbytes)
        return cls(updates, updates, samples)  # a table is updated once a step


class Session:
    def __init__(
        self,
        config: ResolvedConfig[Any],
        network: NetworkSpec,
        gamma: float,
        run: RunDir,
        display: Display,
        started: float,
    ) -> None:
        self.config, self.run, self.display = config, run, display
        self._network = network
        self.tally, self.totals = ProgressTracker(config.settings, started), Progress()
        self.evaluator = Evaluator(config.settings, config.env, gamma, run, network.encoder)
        self.checkpoints = Checkpoints(run.checkpoints)
        self.stop = StopSignals()
        self.latest: Policy | None = None
        self._metrics: Metrics | None = None
        self._board: dict[str, str] = {}

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Own the run folder. Whatever goes wrong in here leaves a summary that says so."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.run.claim(self.config.settings, self.config.preset))
            stack.enter_context(self.stop)
            stack.callback(self._close)
            if self.config.settings.tensorboard:
                self._board = {"TensorBoard": stack.enter_context(board.serving(self.run.path))}
            try:
                yield
            except Exception as error:
                known = isinstance(error, QfleetError)
                cause = str(error) if known else f"{type(error).__name__}: {error}"
                if self._metrics:  # otherwise nothing began, and an earlier summary still holds
                    with contextlib.suppress(OSError):
                        self._summarise("failed", error=cause)
                raise RunFailed(cause) from error

    @property
    def metrics(self) -> Metrics:
        assert self._metrics is not None
        return self._metrics

    def resume(self) -> Snapshot | None:
        """Go back to the newest checkpoint, or to the start if there is none."""
        checkpoint = self.checkpoints.load(self.display.say)
        progress = checkpoint.progress if checkpoint else {}
        self.tally.restore(progress.get("tally", {}), with_clock=self._metrics is None)
        self.evaluator.last_steps = progress.get("evaluated", 0)
        target, reached = self.config.settings.target_return, progress.get("reached")
        self.evaluator.reached = target is not None and reached is not None and reached >= target
        self.update(Progress(**progress.get("totals", {})))
        if self._metrics:
            self._metrics.close()
        self._metrics = Metrics(self.run, progress.get("logs", {}))
        self.metrics.code("settings", self.tally.steps, self.run.config.read_text())
        return checkpoint.snapshot if checkpoint else None

    def announce(self, facts: dict[str, str]) -> None:
        settings, env = self.config.settings, self.config.env
        amounts = [
            (settings.steps, "steps"),
            (settings.minutes, "minutes"),
            (settings.episodes, "episodes"),
        ]
        ends = [f"{amount:,.10g} {unit}" for amount, unit in amounts if amount]
        if settings.target_return is not None:
            ends.append(f"a score of {settings.target_return:g}")
        shows = "Atari" if env.kind == "atari" else "pixels" if env.pixels else "states"
        resumed = f", continued from step {self.tally.steps:,}" if self.tally.steps else ""
        self.display.facts(
            {"Environment": f"{env.name} ({shows})"}
            | {"Preset": f"{self.config.preset}, seed {settings.seed}"}
            | facts
            | {"Budget": " or ".join(ends) or "none: until Ctrl-C"}
            | {"Run folder": f"{self.run.path}{resumed}"}
            | self._board
        )
        self.display.say()
        self.tally.glance()  # speed counts from here

    def policy(self, weights: Weights, steps: int) -> Policy:
        return Policy(self.config.env, self._network, weights, steps)

    def log(self, values: dict[str, float], bottleneck: str = "") -> None:
        glance = self.tally.glance(bottleneck)
        values = self.tally.charts() | {"charts/SPS": glance.speed} | values
        self.metrics.scalars(glance.steps, glance.seconds, values)
        self.display.show(glance)

    def record(self, verdict: Verdict | None) -> None:
        if verdict is None:
            return
        # It is logged at the policy's own step, which rises from one evaluation to the next.
        steps, values = verdict.policy.steps, {"eval/return": verdict.score.mean}
        values |= {f"exact/{name}": value for name, value in verdict.exact.items()}
        self.metrics.scalars(steps, self.tally.seconds, values)
        self.display.evaluation(
            f"Evaluation at step {steps:,}: {Evaluation.of(verdict.score)}"
            + ", the best" * verdict.is_best
        )

    def saver(self) -> Callable[[Snapshot, Weights], Progress]:
        """Note the driver's counters now, and return what writes them with a snapshot.

        That may run on any thread. It takes the acting weights too, and returns the totals saved.
        """
        progress = {
            "tally": self.tally.state(),
            "logs": self.metrics.sizes(),
            "evaluated": self.evaluator.last_steps,
            "reached": self.config.settings.target_return if self.evaluator.reached else None,
        }

        def save(snapshot: Snapshot, weights: Weights) -> Progress:
            totals = Progress.of(snapshot)
            self.checkpoints.save(Checkpoint(snapshot, progress | {"totals": vars(totals)}))
            self.latest = self.policy(weights, totals.steps)
            self.latest.save(self.run.latest)
            return totals

        return save

    def update(self, totals: Progress) -> None:
        self.totals, self.tally.steps = totals, totals.steps

    def conclude(self) -> Result:
        """Score the best policy and write the summary. The last checkpoint is on disk by now."""
        evaluator, deadline = self.evaluator, time.monotonic() + _GRACE_SECONDS
        stopped = bool(self.stop)

        def cancelled(_: int) -> bool:
            return self.stop.urgent or (
                bool(self.stop) and (not stopped or time.monotonic() > deadline)
            )

        self.display.close()
        if self.latest and (evaluator.best is None or evaluator.best.score is None):
            evaluator.keep(self.latest)
        elif self.latest and stopped and not evaluator.reached:
            evaluator.consider(self.latest, self.tally.score)
        self._summarise(self._status(stopped))  # stands if the evaluation is cut short
        if stopped and not self.stop.urgent:
            self.display.say("Saved. Scoring the best policy; Ctrl-C again skips that.")
        if self.latest and not stopped and self._is_contender(self.latest):
            self.record(evaluator.assess(self.latest, cancelled))
        evaluation = evaluator.final(cancelled)
        if (
            evaluation and evaluator.best and evaluator.best.steps > evaluator.last_steps
        ):  # it has no point yet
            self.metrics.scalars(
                evaluator.best.steps, self.tally.seconds, {"eval/return": evaluation.mean}
            )
        result = self._summarise(self._status(stopped), evaluation)
        if evaluator.best and not self.stop:
            drawing.log_policy(self.metrics, self.tally.steps, evaluator.best, evaluator.solver)
        from_python = bool(self.config.env.factory) or self._network.custom
        self.display.say(f"\n{closing.headline(result)}")
        self.display.facts(closing.figures(result))
        self.display.facts(closing.next_commands(result, self.config.settings.kind, from_python))
        return result

    def _is_contender(self, policy: Policy) -> bool:
        """A sole policy needs no picking, unless it may have reached the target."""
        if self.evaluator.reached or policy.steps <= self.evaluator.last_steps:
            return False
        return self.evaluator.best is not policy or self.config.settings.target_return is not None

    def _status(self, stopped: bool) -> Status:
        return "target_reached" if self.evaluator.reached else "stopped" if stopped else "finished"

    def _summarise(
        self, status: Status, evaluation: Evaluation | None = None, error: str | None = None
    ) -> Result:
        exact = (
            self.evaluator.measure(self.evaluator.best)
            if self.evaluator.best and evaluation
            else {}
        )
        result = Result(
            run_dir=self.run.path,
            env=self.config.env.name,
            status=status,
            episodes=self.tally.episodes,
            seconds=round(self.tally.seconds, 2),
            **dataclasses.asdict(self.totals),
            eval=evaluation,
            success_probability=exact.pop("success_probability", None),
            exact=exact or None,
            error=error,
        )
        summary = dataclasses.asdict(result)
        unsaid = ["run_dir", *(key for key in summary if summary[key] is None and key != "eval")]
        write_json(self.run.summary, {key: summary[key] for key in summary if key not in unsaid})
        return result

    def _close(self) -> None:
        self.display.close()
        self.evaluator.close()
        if self._metrics:
            self._metrics.close()
