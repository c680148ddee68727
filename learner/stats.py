"""What the learner tells the driver."""

from dataclasses import dataclass


@dataclass
class LearnerStats:
    """The learner's totals, and its means since it was last asked."""

    updates: int = 0
    samples: int = 0
    loss: float | None = None
    q_value: float | None = None
    waited: float = 0.0  # share of its time
