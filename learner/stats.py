"""What the learner tells the driver."""

from dataclasses import dataclass, field


@dataclass
class LearnerStats:
    """The learner's totals, and its means since it was last asked."""

    updates: int = 0
    samples: int = 0
    metrics: dict[str, float] = field(default_factory=dict)  # those of the loss
    waited: float = 0.0  # share of its time
    cores: float = 0.0  # that all learners kept busy
