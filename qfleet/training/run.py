"""The one owner of a run's life: it opens, begins, commits and ends a run folder.

Opening only reads and checks. A checkpoint is the commit: it holds the learner, the replay, the
counters, the lengths of the curves and the best policy. The policies' files and the summary are
written from it afterwards, so none is ever ahead of it, and `begin` can write them again.
"""

import contextlib
import dataclasses
import json
import math
import secrets
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

from learner.spec import NetworkSpec, Weights, policy_weights
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import BUDGETS, LAUNCH, flatten
from qfleet.errors import QfleetError
from qfleet.monitoring.display import Display
from qfleet.monitoring.loggers import Callback, CallbackLogger, Logger
from qfleet.monitoring.metrics import Metrics
from qfleet.monitoring.trackers import TrackedRun, TrackerLogger
from qfleet.policy import Policy
from qfleet.results import Evaluation, Progress, Result, Status
from qfleet.storage.checkpoints import Checkpoint, Checkpoints, Snapshot
from qfleet.storage.claim import Claim, claiming
from qfleet.storage.run_dir import read_rows
from qfleet.training import fine_tuning, resuming
from qfleet.training.evaluator import EvalState
from qfleet.training.progress import ProgressTracker
from qfleet.training.provenance import describe_launch
from replay.chunk import Episode


class DriverState(NamedTuple):
    """The driver's part of a commit. It is taken before the snapshot, so it is never ahead."""

    fields: dict[str, Any]
    best: Policy | None
    steps: float = math.inf  # that it had heard of


@contextlib.contextmanager
def open_run(
    config: ResolvedConfig[Any],
    network: NetworkSpec,
    display: Display,
    started: float,
    callback: Callback | None,
) -> Iterator["Run"]:
    """Raises QfleetError, with nothing changed, for a folder that cannot be continued."""
    with (
        claiming(config.settings) as claim,
        contextlib.closing(Run(claim, config, network, display, started, callback)) as run,
    ):
        yield run


class Run:
    def __init__(
        self,
        claim: Claim,
        config: ResolvedConfig[Any],
        network: NetworkSpec,
        display: Display,
        started: float,
        callback: Callback | None,
    ) -> None:
        self.claim, self.folder, self.config = claim, claim.folder, config
        self._network, self._display = network, display
        self.tracker = ProgressTracker(config.settings, started)
        self._checkpoints = Checkpoints(self.folder.checkpoints, claim.write)
        self._metrics: Metrics | None = None
        self.callback = CallbackLogger(callback)
        self._loggers: list[Logger] = [self.callback]
        self._load(with_clock=True)

    def _load(self, with_clock: bool) -> None:
        checkpoint = self._checkpoints.load(self._display.say)
        best = resuming.check(self.folder, checkpoint, self.config, self._network)
        self._committed = checkpoint.snapshot if checkpoint else None
        self._first = None if checkpoint else fine_tuning.first_state(self.config, self._network)
        self._driver = DriverState(checkpoint.driver if checkpoint else {}, best)
        fields, target = self._driver.fields, self.config.settings.target_return
        self.eval_state = EvalState.from_json(fields, best, target)
        self.tracker.restore(self.progress, fields.get("tally", {}), with_clock)

    @property
    def progress(self) -> Progress:
        """As last committed."""
        return self._committed.progress if self._committed else Progress()

    @property
    def latest(self) -> Policy | None:
        """As last committed."""
        if self._committed is None:
            return None
        return self.policy(policy_weights(self._committed.learner), self.progress.steps)

    @property
    def metrics(self) -> Metrics:
        assert self._metrics is not None
        return self._metrics

    @property
    def has_begun(self) -> bool:
        return self._metrics is not None

    @property
    def saved_until(self) -> int:
        return self._checkpoints.saved_until

    def policy(self, weights: Weights, steps: int) -> Policy:
        return Policy(self.config.env, self._network, weights, steps)

    def is_over(self) -> bool:
        """Whether the budget is spent or the target reached."""
        progress, settings = self.tracker.progress, self.config.settings
        spent = settings.is_spent(progress.steps, progress.episodes, self.tracker.seconds)
        return self._committed is not None and (spent or self.eval_state.reached)

    def earlier_result(self) -> Result | None:
        """The stored result, if it already answers this launch."""
        result = resuming.complete_result(self.folder, self.config.settings)
        return result if result and result.steps == self.progress.steps else None

    def starting_point(self) -> Snapshot | None:
        """Hands over the replay's chunks, which the driver does not keep."""
        start = self._committed
        self._committed = start.without_chunks() if start else None
        return start or self._first

    def begin(self, roles: dict[str, str] | None) -> None:
        """The first write of a launch. Without `roles` it trains nothing, and keeps the budget."""
        settings = self.config.settings
        if self.folder.holds_run():
            self._summarise("unfinished")
            if roles is None and self.is_over():
                stored = self.folder.settings()
                settings = settings.model_copy(update=stored.model_dump(include=set(BUDGETS)))
        self.claim.write_settings(settings, self.config.preset, self.config.env.encoding)
        self._record_launch(roles or {})
        self._open_logs()
        self._publish("unfinished")

    def rewind(self) -> None:
        """Go back to the last commit."""
        self._load(with_clock=False)
        if self.has_begun:
            self._open_logs()
            self._publish("unfinished")

    def driver_state(self) -> DriverState:
        state, target = self.eval_state, self.config.settings.target_return
        fields = {"tally": self.tracker.state(), "logs": self.metrics.sizes()}
        best = {"best": state.best and state.best.header()}
        return DriverState(
            fields | state.to_json(target) | best, state.best, self.tracker.progress.steps
        )

    @staticmethod
    def unheard(snapshot: Snapshot, steps: float) -> list[Episode]:
        """The episodes that ended between the heartbeat at `steps` and the snapshot."""
        return [episode for episode in snapshot.recent_episodes if episode.end > steps]

    def commit(self, driver: DriverState, snapshot: Snapshot) -> None:
        """It may run on another thread, one at a time."""
        driver.fields["tally"]["curve"]["waiting"] += self.unheard(snapshot, driver.steps)
        self._save(driver, snapshot)
        self._publish("unfinished")

    def end(
        self,
        status: Status,
        score: Evaluation | None = None,
        exact: dict[str, float] | None = None,
        random: Evaluation | None = None,
    ) -> Result:
        """Commit what the closing evaluation found, and write the last summary."""
        if self._committed:
            self._save(self.driver_state(), self._committed.without_chunks())
        figures = dict(exact or {})
        success = figures.pop("success_probability", None)
        return self._publish(
            status,
            eval=score,
            success_probability=success,
            exact=figures or None,
            random_eval=random,
        )

    def fail(self, cause: str, error: Exception) -> None:
        """Leave the cause in a run that has begun, as far as its folder can still be written."""
        if self.claim.has_written:
            with contextlib.suppress(OSError, QfleetError):
                self._summarise("failed", error=cause)
                notes = getattr(error, "__notes__", None)
                trace = (
                    "\n".join(notes) + "\n" if notes else "".join(traceback.format_exception(error))
                )
                self.claim.write(self.folder.error_log, f"{cause}\n\n{trace}".encode())

    def close(self) -> None:
        if self._metrics:
            self._metrics.close()
        for logger in self._loggers:
            logger.close()

    def _record_launch(self, roles: dict[str, str]) -> None:
        """The trackers know a run by the id that its first launch drew."""
        launches, settings = read_rows(self.folder.launches), self.config.settings
        run_id = launches[0]["run_id"] if launches else secrets.token_hex(8)
        launches.append({"run_id": run_id} | describe_launch(self.progress.steps, roles))
        lines = "".join(f"{json.dumps(launch)}\n" for launch in launches)
        self.claim.write(self.folder.launches, lines.encode())
        values = flatten(settings.model_dump(exclude=set(LAUNCH)))
        tracked = TrackedRun(run_id, str(self.folder.path.absolute()), values)
        self._loggers += [
            TrackerLogger(name, tracked, self._display.say) for name in settings.track
        ]

    def _open_logs(self) -> None:
        if self._metrics:
            self._metrics.close()
        self.claim.check()
        self._metrics = Metrics(self.folder, self._driver.fields.get("logs", {}), self._loggers)
        self.metrics.board.code("settings", self.progress.steps, self.folder.config.read_text())

    def _save(self, driver: DriverState, snapshot: Snapshot) -> None:
        best = driver.best.weights if driver.best else {}
        self._checkpoints.save(Checkpoint(snapshot, driver.fields, best))
        self._driver, self._committed = driver, snapshot.without_chunks()

    def _publish(self, status: Status, **figures: Any) -> Result:
        """The summary comes last, so that it never speaks of a policy that is not there."""
        policies = {self.folder.latest: self.latest, self.folder.best: self._driver.best}
        for path, policy in policies.items():
            if policy:
                self.claim.write(path, policy.to_bytes())
        return self._summarise(status, **figures)

    def _summarise(self, status: Status, **figures: Any) -> Result:
        result = Result(
            run_dir=self.folder.path,
            env=self.config.env.name,
            status=status,
            seconds=round(self.tracker.seconds, 2),
            best_steps=self._driver.best.steps if self._driver.best else None,
            **dataclasses.asdict(self.progress),
            **figures,
        )
        self.claim.write_json(self.folder.summary, result.to_json())
        return result
