"""Statistics over games and seeds, as Agarwal et al. 2021 recommend for few runs.

Scores come as one array for each game, whose last axis is its runs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Scores = list[np.ndarray]

_RESAMPLES = 5000


class Estimate(NamedTuple):
    value: float
    ci95: tuple[float, float] | None  # None where no game has runs to resample


def interquartile_mean(scores: Scores) -> np.ndarray:
    """The mean of all runs but the lowest quarter and the highest."""
    pooled = np.sort(np.concatenate(scores, axis=-1))
    cut = pooled.shape[-1] // 4
    return pooled[..., cut : pooled.shape[-1] - cut].mean(axis=-1)


def probability_of_improvement(ours: Scores, theirs: Scores) -> np.ndarray:
    """The probability that a run of ours beats one of theirs on a random game. Ties count half."""
    wins = [
        np.sign(x[..., :, None] - y[..., None, :]).mean(axis=(-2, -1))
        for x, y in zip(ours, theirs, strict=True)
    ]
    return (1 + np.mean(wins, axis=0)) / 2


def estimate(statistic: Callable[..., np.ndarray], *samples: Scores) -> Estimate:
    """With a percentile interval from the stratified bootstrap: runs are redrawn within games."""
    value = float(statistic(*samples))
    if any(all(len(runs) == 1 for runs in scores) for scores in samples):
        return Estimate(value, None)
    rng = np.random.default_rng(0)  # the same runs give the same report
    redrawn = [[rng.choice(runs, (_RESAMPLES, len(runs))) for runs in each] for each in samples]
    low, high = np.percentile(statistic(*redrawn), [2.5, 97.5]).tolist()
    return Estimate(value, (low, high))
