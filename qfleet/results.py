"""What a run and an evaluation come to."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

if TYPE_CHECKING:
    from actors.evaluation import Score

Status = Literal["finished", "target_reached", "stopped", "failed"]


def t_quantile(probability: float, freedom: int) -> float:
    """Of Student's t, whose density in the angle atan(t / sqrt(freedom)) is a power of cosine."""
    edges = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    angle = np.interp(2 * probability - 1, mass / mass[-1], edges[1:])
    return math.sqrt(freedom) * math.tan(angle)


@dataclass(frozen=True)
class Evaluation:
    mean: float
    ci95: tuple[float, float] | None  # Student's interval of the mean; None for a single episode
    episodes: int
    capped: int  # episodes that the step limit ended
    protocol: str

    @classmethod
    def of(cls, score: "Score") -> Self:
        episodes, interval = len(score.returns), None
        if episodes > 1:
            half = t_quantile(0.975, episodes - 1) * score.standard_error
            interval = (score.mean - half, score.mean + half)
        return cls(score.mean, interval, episodes, score.capped, score.protocol)

    def __str__(self) -> str:
        interval = " (95%: {} to {})".format(*map(number, self.ci95)) if self.ci95 else ""
        capped = f", {self.capped} of them cut off at the limit" if self.capped else ""
        episodes = f"{self.episodes:,} episode{'s' * (self.episodes > 1)}"
        return f"{number(self.mean)}{interval} over {episodes}{capped}"


@dataclass(frozen=True)
class Result:
    """A run's summary.json, and where it is."""

    run_dir: Path
    env: str
    status: Status
    steps: int
    updates: int
    samples: int
    episodes: int
    seconds: float
    replay_transitions: int
    replay_bytes: int
    eval: Evaluation | None = None  # of the best policy, on episodes not used to pick it
    success_probability: float | None = None  # FrozenLake: exact, within the step limit
    exact: dict[str, float] | None = None  # where the environment exposes its transitions
    error: str | None = None


def number(value: float) -> str:
    """A score with as many decimals as its size deserves."""
    size = abs(value)
    return f"{value:,.{0 if size >= 1000 else 1 if size >= 10 else 2 if size > 1 else 3}f}"
