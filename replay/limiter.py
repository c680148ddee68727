"""Holds the ratio of samples to steps, in both directions."""

from dataclasses import dataclass, field

from replay.budget import Budget, next_pause
from replay.settings import ReplaySettings


@dataclass
class Limiter:
    """Says how much each side may do now. It never waits, and never stops both sides at once."""

    settings: ReplaySettings
    batch_size: int
    budget: Budget = field(default_factory=Budget)
    pause_period: int | None = None  # both sides wait at its multiples, until `resume`
    steps: int = 0
    episodes: int = 0
    samples: int = 0
    resumed_at: int = 0

    @property
    def _pause(self) -> float:
        return next_pause(self.resumed_at, self.pause_period)

    def _owed(self) -> float:
        steps = min(self.steps, self._pause)
        return (steps - self.settings.warmup) * self.settings.ratio - self.samples

    def batches_due(self) -> int:
        return max(0, int(self._owed() // self.batch_size))

    def may_insert(self) -> bool:
        room = self.batch_size + self.settings.slack * self.settings.ratio
        is_over = self.budget.is_spent(self.steps, self.episodes) or self.steps >= self._pause
        return not is_over and self._owed() < room

    def paused_at(self) -> int | None:
        """The step of the pause, once every sample for the steps up to it is out."""
        return int(self._pause) if self.steps >= self._pause and not self.batches_due() else None

    def resume(self) -> None:
        self.resumed_at = int(self._pause)

    def finished(self) -> bool:
        """Whether every step is in and every sample for them is out."""
        is_spent = self.budget.is_spent(self.steps, self.episodes)
        return is_spent and self.steps <= self._pause and not self.batches_due()
