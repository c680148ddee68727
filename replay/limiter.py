"""Holds the ratio of samples to steps, in both directions."""

from dataclasses import dataclass, field

from replay.budget import Budget
from replay.settings import ReplaySettings


@dataclass
class Limiter:
    """Says how much each side may do now. It never waits, and never stops both sides at once."""

    settings: ReplaySettings
    batch_size: int
    budget: Budget = field(default_factory=Budget)
    steps: int = 0
    episodes: int = 0
    samples: int = 0

    def _owed(self) -> float:
        return (self.steps - self.settings.warmup) * self.settings.ratio - self.samples

    def batches_due(self) -> int:
        return max(0, int(self._owed() // self.batch_size))

    def may_insert(self) -> bool:
        room = self.batch_size + self.settings.slack * self.settings.ratio
        return not self.budget.is_spent(self.steps, self.episodes) and self._owed() < room

    def finished(self) -> bool:
        """Whether every step is in and every sample for them is out."""
        return self.budget.is_spent(self.steps, self.episodes) and not self.batches_due()
