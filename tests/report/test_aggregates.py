"""The statistics over seeds, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from actors.envs.game_sets import GAME_SETS
from qfleet.reports import published
from qfleet.reports.aggregates import (
    estimate_iqm,
    estimate_median,
    interquartile_mean,
    median,
    probability_of_improvement,
)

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
    assert probability_of_improvement(ours, theirs).value == pytest.approx(expected)


def test_the_interval_of_the_iqm_is_scipys_bootstrap_of_each_game_widened():
    rng = np.random.default_rng(0)
    # Games far apart: a bootstrap that mixed them would be many times as wide.
    games = [rng.normal(mean, 1, 8) for mean in (0, 30, 60)]
    options = {"n_resamples": 3000, "method": "percentile", "vectorized": False, "rng": rng}
    plain = np.array(stats.bootstrap(games, their_mean, **options).confidence_interval)
    widening, (value, ci95) = (8 / 7) ** 0.5 * stats.t.ppf(0.975, 21) / 1.96, estimate_iqm(games)
    assert ci95 == pytest.approx(value + widening * (plain - value), abs=0.05)


@pytest.mark.parametrize("games", [1, 4])
def test_intervals_from_three_seeds_hold_the_truth_about_as_often_as_they_say(games):
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        ours, theirs = (list(rng.normal(mean, 1, (games, 3))) for mean in (1, 0))
        apart = [runs + 3 * game for game, runs in enumerate(ours)]
        found = (
            estimate_iqm(ours),
            estimate_median(apart),
            probability_of_improvement(ours, theirs),
        )
        intervals, truths = (
            [each.ci95 for each in found],
            (1, 1.5 * games - 0.5, stats.norm.cdf(0.5**0.5)),
        )
        held.append([low <= x <= high for x, (low, high) in zip(truths, intervals, strict=True)])
    assert np.mean(held, axis=0).min() > 0.92


def test_single_or_equal_runs_give_no_interval():
    assert estimate_iqm([np.array([1.0]), np.array([2.0])]) == (1.5, None)
    assert estimate_iqm([np.array([2.0, 2.0, 2.0])]) == (2, None)


def test_the_median_is_of_the_games_means():
    assert median([np.array([0, 0, 9]), np.array([1, 1]), np.array([50])]) == 3


def test_published_scores_give_the_published_figures():
    assert set(GAME_SETS["atari-57"]) == set(published.reference_scores())
    found = published.on(GAME_SETS["atari-26"])
    assert [each.iqm for each in found] == pytest.approx([1.2, 4.0, 0.41, 1.13, 1.64], abs=0.006)
    assert found[1].label == "Rainbow, 50M steps (Hessel et al. 2018), on 25 of the games"
    assert not [each for each in published.on(GAME_SETS["atari-57"]) if "SPR" in each.label]
    assert not published.on(["pong", "boxing"])
