"""The statistics over seeds, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from qfleet.report.aggregates import estimate, interquartile_mean, probability_of_improvement

RUNS = st.lists(st.integers(-5, 5), min_size=1, max_size=7).map(np.array)


def their_mean(*games):
    return stats.trim_mean(np.concatenate(games), 0.25)


def their_chance(*games):
    """Ours and theirs take turns in `games`."""
    pairs = zip(games[::2], games[1::2], strict=True)
    return np.mean(
        [stats.mannwhitneyu(x, y, method="asymptotic")[0] / x.size / y.size for x, y in pairs]
    )


@given(st.lists(RUNS, min_size=1, max_size=4))
def test_the_interquartile_mean(games):
    assert interquartile_mean(games) == pytest.approx(their_mean(*games))


@given(st.lists(st.tuples(RUNS, RUNS), min_size=1, max_size=4))
def test_the_probability_of_improvement(pairs):
    ours, theirs = map(list, zip(*pairs, strict=True))
    expected = their_chance(*(runs for pair in pairs for runs in pair))
    assert probability_of_improvement(ours, theirs) == pytest.approx(expected)


def test_intervals_equal_scipys_bootstrap_of_each_episode():
    rng = np.random.default_rng(0)
    # Games far apart: a bootstrap that mixed them would be many times as wide.
    ours, theirs = ([rng.normal(mean, 1, 8) for mean in (0, 30, 60)] for _ in range(2))

    def scipys(games, statistic, resamples):
        return stats.bootstrap(
            games, statistic, n_resamples=resamples, method="percentile", vectorized=False, rng=rng
        ).confidence_interval

    assert estimate(interquartile_mean, ours).ci95 == pytest.approx(
        scipys(ours, their_mean, 3000), abs=0.05
    )
    mixed = [runs for pair in zip(ours, theirs, strict=True) for runs in pair]
    assert estimate(probability_of_improvement, ours, theirs).ci95 == pytest.approx(
        scipys(mixed, their_chance, 600), abs=0.03
    )


def test_single_runs_give_no_interval():
    assert estimate(interquartile_mean, [np.array([1.0]), np.array([2.0])]) == (1.5, None)
