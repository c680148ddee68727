"""The screening benchmark's statistics, on runs whose true gains are known."""

import numpy as np
import pytest

from benchmarks.screening import design, effects


@pytest.mark.parametrize(("changes", "runs"), [(1, 2), (3, 4), (4, 8), (7, 8), (9, 16)])
def test_a_design_is_balanced_and_orthogonal(changes, runs):
    signs = 2 * design(changes, np.random.default_rng(0)) - 1
    assert not signs.sum(axis=0).any()
    np.testing.assert_array_equal(signs.T @ signs, runs * np.eye(changes))


def test_intervals_hold_the_true_gains_whatever_a_games_scale():
    rng, true, held = np.random.default_rng(0), np.array([0.3, 0, -0.1, 0, 0]), []
    for _ in range(100):
        has = np.array([design(5, rng) for _ in range(3)])
        areas = (1 + (has - 0.5) @ true + rng.normal(0, 0.1, (3, 8))) * [[0.01], [1], [50]]
        found = effects(has, areas)
        held += [low <= x <= high for x, (_, (low, high)) in zip(true, found, strict=True)]
        assert found[0].ci95[0] > 0
    assert np.mean(held) == pytest.approx(0.95, abs=0.03)
