"""The probabilities of each action, against hand arithmetic."""

import itertools
import math

import numpy as np
import pytest

from actors.exploration import Explorer, epsilon, temperature
from actors.settings import ActorSettings


def choices(q_values, epsilon, temperature=0, **values):
    """[steps, envs]"""
    settings = ActorSettings(envs=200, **values)
    explorer = Explorer(settings, len(q_values), np.random.default_rng(0))
    batch = np.tile(q_values, (settings.envs, 1))
    return np.array([explorer.choose(batch, epsilon, temperature) for _ in range(500)])


def test_epsilon_decays_or_follows_the_ladder():
    decay = ActorSettings(epsilon_end=0.1, epsilon_steps=100)
    assert [epsilon(decay, steps, 0, 1) for steps in (0, 50, 500)] == pytest.approx([1, 0.55, 0.1])
    ladder = [epsilon(ActorSettings(epsilon_ladder=True), 0, actor, 8) for actor in range(8)]
    assert ladder == pytest.approx([0.4**power for power in range(1, 9)])


@pytest.mark.parametrize("hold", [1, 100])
@pytest.mark.parametrize("share", [0, 0.2, 1])
def test_epsilon_is_the_share_of_random_steps_however_long_they_are_held(share, hold):
    worse = choices([0.0, 1.0], share, epsilon_hold=hold) == 0
    assert worse.mean() == pytest.approx(share / 2, abs=0.01)


def test_holds_last_by_the_inverse_square():
    actions = choices(np.zeros(500), 1, epsilon_hold=3)  # so many that two holds seldom join
    lengths = [len(list(run)) for env in actions.T for _, run in itertools.groupby(env)]
    shares = np.bincount(lengths)[1:4] / len(lengths)
    assert shares == pytest.approx([36 / 49, 9 / 49, 4 / 49], abs=0.01)


def test_the_temperature_falls_to_zero():
    settings = ActorSettings(temperature=2, temperature_steps=100)
    assert [temperature(settings, steps) for steps in (0, 25, 500)] == [2, 1.5, 0]


def test_a_temperature_draws_from_the_softmax():
    actions = choices([0.0, 0.5 * math.log(3), -9.0], 0, temperature=0.5)
    shares = np.bincount(actions.flat, minlength=3) / actions.size
    assert shares == pytest.approx([0.25, 0.75, 0], abs=0.01)
