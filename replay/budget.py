"""Where a run's collection ends."""

import math
from typing import NamedTuple


class Budget(NamedTuple):
    steps: float = math.inf
    episodes: float = math.inf

    def is_spent(self, steps: int, episodes: int) -> bool:
        return steps >= self.steps or episodes >= self.episodes
