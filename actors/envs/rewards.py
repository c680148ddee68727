"""What the learner is told of a reward. Returns are always counted from the environment's own."""

from typing import Any, NamedTuple

import numpy as np


class RewardTransform(NamedTuple):
    clip: bool = False
    hole_penalty: float = 0.0  # for a termination that pays nothing

    def __call__(self, reward: Any, terminated: Any) -> Any:
        """Takes numbers or arrays."""
        learned = np.sign(reward) if self.clip else reward
        if self.hole_penalty:
            learned = learned - self.hole_penalty * (terminated & (reward == 0))
        return learned
