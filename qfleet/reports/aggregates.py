"""Statistics over games and seeds, as Agarwal et al. 2021 recommend for few runs.

Scores come as one array for each game, whose last axis is its runs. Their plain bootstrap is far
too narrow with three seeds, so the intervals here allow for how few there are.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qfleet.results import t_quantile

Scores = list[np.ndarray]

_RESAMPLES, _Z = 5000, 1.96


class Estimate(NamedTuple):
    value: float
    ci95: tuple[float, float] | None  # None where the runs cannot show one


def interquartile_mean(scores: Scores) -> np.ndarray:
    """The mean of all runs but the lowest quarter and the highest."""
    pooled = np.sort(np.concatenate(scores, axis=-1))
    cut = pooled.shape[-1] // 4
    return pooled[..., cut : pooled.shape[-1] - cut].mean(axis=-1)


def median(scores: Scores) -> np.ndarray:
    """Of the games' means."""
    return np.median([runs.mean(axis=-1) for runs in scores], axis=0)


def estimate_iqm(scores: Scores) -> Estimate:
    return _estimate(interquartile_mean, scores, freedom=sum(len(runs) - 1 for runs in scores))


def estimate_median(scores: Scores) -> Estimate:
    """It may rest on the runs of the one or two middle games alone."""
    middle = 2 - len(scores) % 2
    return _estimate(median, scores, freedom=middle * (min(map(len, scores)) - 1))


def _estimate(statistic: Callable[[Scores], np.ndarray], scores: Scores, freedom: int) -> Estimate:
    """The stratified bootstrap's percentiles, widened by what Student's interval has over the
    bootstrap's of a mean (Hesterberg 2015)."""
    value, fewest = float(statistic(scores)), min(map(len, scores))
    if fewest < 2:
        return Estimate(value, None)
    rng = np.random.default_rng(0)  # the same runs give the same report
    redrawn = [rng.choice(runs, (_RESAMPLES, len(runs))) for runs in scores]
    ends = np.percentile(statistic(redrawn), [2.5, 97.5])
    widening = math.sqrt(fewest / (fewest - 1)) * t_quantile(0.975, freedom) / _Z
    low, high = (value + widening * (ends - value)).tolist()
    return Estimate(value, (low, high) if high - low > 1e-12 else None)


def probability_of_improvement(ours: Scores, theirs: Scores) -> Estimate:
    """That a run of ours beats one of theirs on a random game. Ties count half.

    It varies no more than the share of wins in disjoint pairs of runs would (van Dantzig 1951),
    so Wilson's interval of that share holds for it.
    """
    games = list(zip(ours, theirs, strict=True))
    share = float(np.mean([1 + np.sign(x[:, None] - y).mean() for x, y in games]) / 2)
    pairs = len(games) ** 2 / sum(1 / min(len(x), len(y)) for x, y in games)
    spread = _Z**2 / pairs
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * (share * (1 - share) + spread / 4)) / (1 + spread)
    return Estimate(share, (max(centre - half, 0), min(centre + half, 1)))
