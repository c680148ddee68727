"""What the driver needs from whoever runs the roles."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

from learner.spec import Weights
from learner.stats import LearnerStats
from qfleet.results import Progress
from qfleet.storage.checkpoints import Snapshot
from replay.chunk import Episode
from replay.store import ReplayStatus

if TYPE_CHECKING:
    from qfleet.backends.eval_worker import EvalWorker


MOST_DEATHS = 5  # of a role in a row, with no progress between them


class BackendLost(Exception):
    """The learner or the replay is gone, so all must start again from a checkpoint."""


class EvaluatorLost(Exception):
    """The evaluator crashed or hung. The next call starts a new one."""


@dataclass(frozen=True)
class Heartbeat:
    """The newest totals, and what happened since the last heartbeat."""

    progress: Progress
    episodes: Sequence[Episode] = ()
    rewarded: bool = False
    finished: bool = False  # whether the budget of steps or episodes is collected and trained on
    notices: Sequence[str] = ()
    paused_at: int | None = None  # the step whose policy is to be evaluated, before `resume`

    @classmethod
    def of(
        cls,
        replay: ReplayStatus,
        learner: LearnerStats,
        rewarded: bool,
        notices: Sequence[str] = (),
    ) -> Self:
        counts = replay.steps, learner.updates, learner.samples, replay.episodes
        progress = Progress(*counts, replay.transitions, replay.nbytes)
        is_trained = learner.samples >= replay.samples
        finished, paused_at = (
            replay.finished and is_trained,
            replay.paused_at if is_trained else None,
        )
        return cls(progress, replay.new_episodes, rewarded, finished, notices, paused_at)


class Backend(Protocol):
    """The roles that train."""

    log_seconds: float  # between rows of metrics, at least

    def describe(self) -> dict[str, str]: ...

    def advance(self) -> Heartbeat:
        """Let the roles work for a moment."""

    def metrics(self) -> dict[str, float]:
        """Since the last call."""

    def bottleneck(self) -> str: ...

    def weights(self) -> Future[Weights]: ...

    def resume(self) -> None:
        """After a pause."""

    def snapshot(self, since: int) -> Future[Snapshot]:
        """With the replay's chunks from id `since` on."""

    def close(self) -> None: ...


class EvalHost(Protocol):
    """Where the evaluator role runs."""

    def call[T](self, work: "Callable[[EvalWorker], T]", cancelled: Callable[[], bool]) -> T:
        """Raises EvaluatorLost, or Cancelled."""

    def close(self) -> None: ...


def run_now[T](work: Callable[..., T], *arguments: Any) -> Future[T]:
    """An executor's `submit`, for roles that take turns."""
    future: Future[T] = Future()
    future.set_result(work(*arguments))
    return future
