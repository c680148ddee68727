"""What the training loop needs from whoever runs the roles: the fleet, or the lockstep driver."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from actors.collector import ActorStats
from learner.spec import Weights
from learner.stats import LearnerStats
from qfleet.storage.checkpoints import Snapshot
from replay.store import ReplayStatus


class BackendLost(Exception):
    """The learner or the replay is gone, so all must start again from a checkpoint."""


@dataclass
class Heartbeat:
    """The roles' newest totals, and what the actors did since the last heartbeat."""

    replay: ReplayStatus
    learner: LearnerStats
    actors: list[ActorStats] = field(default_factory=list)
    replay_waited: float | None = None  # share of its time; None where roles take turns
    notices: list[str] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        """Whether the budget of steps is collected and trained on."""
        return self.replay.finished and self.learner.samples >= self.replay.samples


class Backend(Protocol):
    """`weights` and `snapshot` return a function to call, on any thread, for the answer."""

    def describe(self) -> dict[str, str]: ...

    def advance(self) -> Heartbeat:
        """Let the roles work for a moment."""

    def weights(self) -> Callable[[], Weights]: ...

    def snapshot(self, since: int) -> Callable[[], Snapshot]:
        """With the replay's chunks from id `since` on."""

    def close(self) -> None: ...
