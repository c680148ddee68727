"""The table and the exact solver, against the lecture's numbers and its claims."""

import collections
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import rows, summary

import qfleet
from actors.envs.exact import Model
from actors.envs.rewards import RewardTransform
from actors.envs.solver import Solver
from actors.evaluation import EvalRunner
from learner.settings import TabularSettings
from learner.tabular import Table
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings
from qfleet.results import Evaluation

LEFT, DOWN, RIGHT, UP = range(4)
LECTURE = {
    (1, RIGHT): 90, (1, DOWN): 72.9,
    (2, RIGHT): 100, (2, DOWN): 81, (2, LEFT): 81,
    (4, RIGHT): 81, (4, UP): 81,
    (5, RIGHT): 90, (5, LEFT): 72.9, (5, UP): 90,
    (6, LEFT): 81, (6, UP): 100,
}  # fmt: skip


def solver_of(env, gamma=0.99, **values):
    return Solver.of(resolve(Settings, {"env": env} | values, None).env, gamma, RewardTransform())


def table_of(states=2, actions=3, **settings):
    return Table(TabularSettings(**settings), states, actions, seed=0)


def test_the_lectures_table_comes_out(command):
    flags = "--env GridWorld --tabular.rule deterministic --tabular.gamma 0.9 --episodes 300"
    assert "Q error     0 at most" in command("tabular", *flags.split(), "--run-dir", "run")
    policy = qfleet.load("run")
    assert {key: policy.q_values(key[0] - 1)[key[1]] for key in LECTURE} == {
        key: np.float32(value) for key, value in LECTURE.items()
    }
    assert [row["exact/q_error"] for row in rows("run") if "exact/q_error" in row][-1] == 0
    assert summary("run")["exact"]["discounted_return"] == pytest.approx(
        (90 + 100 + 81 + 90 + 100) / 5
    )
    assert summary("run")["exact"]["average_reward"] == pytest.approx(1)


def test_the_lectures_worked_update_and_error():
    table = table_of(rule="deterministic", gamma=0.9)
    table._q[1] = [66, 81, 100]
    table.update(0, 2, 0, 1, terminated=False)
    assert table.q_values[0, 2] == 90

    solver = solver_of("GridWorld", gamma=0.9)
    estimate = solver._true_q.copy()
    estimate[1, LEFT] = 31
    assert solver.q_error(estimate) == pytest.approx(50)


@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ({"rule": "stochastic"}, [6, 6 + (3 - 6) / 3]),
        ({"rule": "fixed", "alpha": 0.25}, [3, 3]),
        ({"rule": "rescaled", "visit_scale": 0.5}, [12, 12 + (3 - 12) / 1.5]),
    ],
)
def test_each_rules_step(settings, values):
    table, seen = table_of(**settings), []
    table._q[1] = [99, 99, 99]  # a decoy: nothing follows a terminal step
    for reward in (12, 3):
        table.update(0, 0, reward, 1, terminated=True)
        seen.append(table.q_values[0, 0])
    assert seen == pytest.approx(values)


@pytest.mark.parametrize(
    ("settings", "episode", "shares"),
    [
        ({"explore": "softmax", "k": 2}, 0, [1 / 3, 2 / 3]),
        ({"explore": "epsilon", "epsilon_decay": 0.5, "epsilon_end": 0}, 1, [0.25, 0.75]),
        ({"explore": "noise"}, 0, [0.2398, 0.7602]),  # Phi(1 / sqrt(2))
        ({"explore": "noise"}, 1, [0.0786, 0.9214]),  # Phi(2 / sqrt(2))
    ],
)
def test_each_way_to_explore(settings, episode, shares):
    table = table_of(actions=2, **settings)
    table._q[0] = [0, 1]
    counts = collections.Counter(table.choose(0, episode) for _ in range(20_000))
    assert [counts[0] / 20_000, counts[1] / 20_000] == pytest.approx(shares, abs=0.01)


@given(st.integers(1, 8), st.integers(1, 4), st.sampled_from([0.3, 0.9]), st.integers(0, 10_000))
def test_the_deterministic_rule_converges_as_the_lecture_claims(states, actions, gamma, seed):
    rng, pairs = np.random.default_rng(seed), list(itertools.product(range(states), range(actions)))
    world = {
        pair: (int(rng.integers(states)), 10 * rng.random(), rng.random() < 0.1) for pair in pairs
    }
    model = Model.build(np.ones(states), actions, [(*pair, 1.0, *world[pair]) for pair in pairs])
    true, table = (
        model.q_values(gamma),
        table_of(states, actions, rule="deterministic", gamma=gamma),
    )
    for _ in range(5):
        error = np.abs(table.q_values - true).max()
        for index in rng.permutation([*range(len(pairs)), *rng.integers(len(pairs), size=5)]):
            before, (after, reward, over) = table.q_values, world[pairs[index]]
            table.update(*pairs[index], reward, after, over)
            assert (before <= table.q_values).all()
            assert (table.q_values <= true + 1e-9).all()
        assert np.abs(table.q_values - true).max() <= gamma * error + 1e-9


@pytest.mark.parametrize(
    ("env", "limit", "best", "discounted_optimum"),
    [
        ("FrozenLake", 100, 0.7442, 0.7402),
        ("FrozenLake", 1000, 0.8235, 0.8235),
        ("FrozenLake8x8", 200, 0.9132, 0.8630),
    ],
)
def test_the_solver_gives_the_known_probabilities(env, limit, best, discounted_optimum):
    solver = solver_of(env, step_limit=limit)
    exact = solver.measure(lambda obs: obs @ solver._true_q)
    assert exact["best_success_probability"] == pytest.approx(best, abs=1e-4)
    assert exact["success_probability"] == pytest.approx(discounted_optimum, abs=1e-4)
    assert exact["average_reward"] == pytest.approx(discounted_optimum / limit, rel=1e-3)


def test_the_probability_from_pixels_equals_episodes_played():
    values = {"observation": "pixels", "step_limit": 6, "lake": {"rows": "SF/HG"}}
    env = resolve(Settings, {"env": "FrozenLake"} | values, None).env

    def arbitrary(obs):  # depends on every frame of the stack
        return np.eye(4)[obs.reshape(len(obs), -1).sum(axis=1) % 3 + 1]

    played = Evaluation.of(EvalRunner(env).play(arbitrary, range(600), seed=0), "")
    exact = Solver.of(env, 0.99, RewardTransform()).measure(arbitrary)["success_probability"]
    assert 0.1 < exact < 0.9
    assert played.mean == pytest.approx(exact, abs=3 * played.standard_error)


def test_the_default_table_solves_frozenlake():
    result = qfleet.train("FrozenLake", tabular=True, quiet=True)
    assert result.success_probability >= 0.73
    assert result.eval.ci95[0] - 0.03 < result.success_probability < result.eval.ci95[1] + 0.03


def test_a_table_for_states_and_actions_that_start_anywhere():
    assert qfleet.train("scripted:Bandit-v0", tabular=True, episodes=200, quiet=True).eval.mean == 1


def test_a_table_for_compound_states():
    result = qfleet.train("Blackjack-v1", tabular=True, episodes=5000, quiet=True)
    assert result.eval.mean > -0.25  # random play gets -0.39


def test_a_table_continues_where_it_stopped():
    first = qfleet.train("GridWorld", tabular=True, episodes=100, run_dir="run", quiet=True)
    second = qfleet.train(tabular=True, episodes=101, run_dir="run", quiet=True)
    assert second.episodes == 101
    assert first.steps < second.steps <= first.steps + 100
    assert second.exact["finite_horizon_return"] == 100
