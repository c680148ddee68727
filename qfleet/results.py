"""What a run and an evaluation come to."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

if TYPE_CHECKING:
    from actors.evaluation import EvalEpisode

Status = Literal["unfinished", "finished", "target_reached", "stopped", "failed"]


@functools.cache
def t_quantile(probability: float, freedom: int) -> float:
    """Of Student's t, whose density in the angle atan(t / sqrt(freedom)) is a power of cosine."""
    edges = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    angle = np.interp(2 * probability - 1, mass / mass[-1], edges[1:])
    return math.sqrt(freedom) * math.tan(angle)


def standard_error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values))


def interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's 95% interval of their mean."""
    mean, half = (
        statistics.fmean(values),
        t_quantile(0.975, len(values) - 1) * standard_error(values),
    )
    return mean - half, mean + half


def _with_interval(mean: float, ci95: tuple[float, float] | None) -> str:
    return number(mean) + (" (95%: {} to {})".format(*map(number, ci95)) if ci95 else "")


@dataclass(frozen=True)
class Evaluation:
    """The returns of one policy on whole episodes. One that was cut short has no Evaluation."""

    mean: float
    ci95: tuple[float, float] | None  # Student's interval of the mean; None for a single episode
    episodes: int
    capped: int  # episodes that the step limit ended
    protocol: str

    @classmethod
    def of(cls, episodes: "Sequence[EvalEpisode]", protocol: str) -> Self:
        returns = [episode.episode_return for episode in episodes]
        ci95 = interval(returns) if len(returns) > 1 else None
        capped = sum(episode.capped for episode in episodes)
        return cls(statistics.fmean(returns), ci95, len(returns), capped, protocol)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        fields = fields | {"ci95": fields["ci95"] and tuple(fields["ci95"])}
        return cls(**fields)

    @property
    def standard_error(self) -> float:
        if self.ci95 is None:
            return math.inf
        return (self.ci95[1] - self.mean) / t_quantile(0.975, self.episodes - 1)

    def is_above(self, other: Self) -> bool:
        """By more than twice the standard error of the gap."""
        return self.mean - other.mean > 2 * math.hypot(self.standard_error, other.standard_error)

    def __str__(self) -> str:
        capped = f", {self.capped} of them cut off at the limit" if self.capped else ""
        episodes = f"{self.episodes:,} episode{'s' * (self.episodes > 1)}"
        return f"{_with_interval(self.mean, self.ci95)} over {episodes}{capped}"


@dataclass(frozen=True)
class OverSeeds:
    """The scores of runs that differ in their seeds alone."""

    scores: Sequence[float]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    @property
    def ci95(self) -> tuple[float, float] | None:
        """Student's. Seeds that all score the same do not show that every seed would."""
        return interval(self.scores) if len(set(self.scores)) > 1 else None

    def __str__(self) -> str:
        count = len(self.scores)
        return f"{_with_interval(self.mean, self.ci95)} over {count} seed{'s' * (count > 1)}"


@dataclass(frozen=True)
class Tuning:
    """What a search found. Both scores are from fresh seeds."""

    config: Path  # a file with all the winner's settings
    settings: dict[str, Any]  # those that were searched
    score: OverSeeds
    given_score: OverSeeds | None  # of the settings as they were given; None if those failed

    def __str__(self) -> str:
        is_better = self.given_score is None or self.score.mean > self.given_score.mean
        advice = "Use it with" if is_better else "That is no gain. To use it anyway, give"
        return "\n".join(
            [
                *(f"{key}: {value}" for key, value in self.settings.items()),
                f"Tuned: {self.score}",
                f"As given: {self.given_score or 'failed'}",
                f"{advice} --config {self.config}",
            ]
        )


@dataclass(frozen=True)
class Progress:
    """A run's totals."""

    steps: int = 0
    updates: int = 0
    samples: int = 0
    episodes: int = 0
    replay_transitions: int = 0
    replay_bytes: int = 0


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
    best_steps: int | None = None  # the step that the best policy is from
    random_eval: Evaluation | None = None  # of a policy that acts at random

    @classmethod
    def from_json(cls, run_dir: Path, fields: dict[str, Any]) -> Self:
        scored = [key for key in ("eval", "random_eval") if fields.get(key)]
        scores: Any = {key: Evaluation.from_json(fields[key]) for key in scored}
        return cls(run_dir, **fields | scores)

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        del fields["run_dir"]
        return {key: value for key, value in fields.items() if value is not None or key == "eval"}

    @property
    def is_complete(self) -> bool:
        """Whether the run went to its end, and has its score."""
        return self.status in ("finished", "target_reached") and self.eval is not None


def number(value: float) -> str:
    """A score with as many decimals as its size deserves."""
    size = abs(value)
    if 0 < size < 0.1:
        return f"{value:.3g}"
    return f"{value:,.{0 if size >= 1000 else 1 if size >= 10 else 2 if size > 1 else 3}f}"
