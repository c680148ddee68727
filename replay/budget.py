"""Where a run's collection ends, and where it pauses."""

import math
from typing import NamedTuple


class Budget(NamedTuple):
    steps: float = math.inf
    episodes: float = math.inf

    def is_spent(self, steps: int, episodes: int) -> bool:
        return steps >= self.steps or episodes >= self.episodes


def next_pause(steps: int, period: int | None) -> float:
    """The first multiple of `period` after `steps`."""
    return (steps // period + 1) * period if period else math.inf
