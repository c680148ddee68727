"""Environments are learned as their authors wrote them. Each has a known best return."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple
from support import contents, plan_for, summary
from support import qfleet as launch
from user_envs import Auction, Mirror, Quiz

import qfleet
from actors.envs.vector import make_envs
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings


def train(env, steps=1500, **more):
    quick = {"replay.warmup": 200, "replay.ratio": 16, "learner.batch_size": 64}
    quick |= {"learner.average": 5, "actor.epsilon_steps": 1000, "actor.envs": 4}
    quick |= {"actor.chunk_steps": 16, "eval.episodes": 20, "eval.share": 0}
    return qfleet.train(env, steps=steps, deterministic=True, **{"quiet": True} | quick | more)


def play(policy, env):
    (obs, info), total, over = env.reset(seed=5), 0, False
    policy.reset()
    while not over:
        mask = env.action_masks() if hasattr(env, "action_masks") else info or None
        obs, reward, over, _, info = env.step(policy.act(obs, mask))
        total += reward
    return total


def gauge(prize=1.0, scale=1.0, shift=0.0):
    """The first feature tells the digit, the second is noise, and the third never varies."""

    def show(digit, rng):
        return np.array([digit + rng.normal(0, 0.1), rng.normal(), 1]) * scale + shift

    return lambda: Quiz(Box(-np.inf, np.inf, (3,), np.float64), show, 3, prize)


@pytest.mark.parametrize(
    "units", [{"prize": 1e6}, {"prize": 1e-6}, {"scale": 1e-5}, {"scale": 50, "shift": 1.7e9}]
)
def test_units_change_no_q_value(units):
    """Actions and samples are uniform, so that no rounding changes what a run sees."""
    uniform = {"actor.epsilon_end": 1, "replay.priority_alpha": 0}
    probes, values = np.array([[0, 0.3, 1], [1, -1, 1], [2, 0, 1]]), []
    for each in ({}, units):
        policy = qfleet.load(train(gauge(**each), 600, **uniform).run_dir)
        q_values = policy.q_values(probes * each.get("scale", 1) + each.get("shift", 0))
        values.append(q_values / each.get("prize", 1))
    np.testing.assert_allclose(values[0], np.eye(3), atol=0.15)
    np.testing.assert_allclose(values[1], values[0], atol=0.002)


def test_a_large_reward_that_comes_late_is_learned():
    class Late(gym.RewardWrapper):
        steps = 0

        def reward(self, reward):
            Late.steps += 1
            return reward * (Late.steps > 1000)

    result = train(lambda: Late(gauge(prize=1e5)()), 2500, **{"replay.capacity": 500})
    assert result.eval.mean == 1e5


def spot(digit, rng):
    """Red or green, which are equally bright in gray."""
    image = np.zeros((40, 48, 3), np.uint8)
    row, column = rng.integers(30, size=2)
    image[row : row + 10, column : column + 10, digit] = (196, 100)[digit]
    return image


SHOWN = {
    "channels first": (Box(0, 255, (3, 40, 48), np.uint8), lambda *a: spot(*a).transpose(2, 0, 1)),
    "unbounded floats beside text": (
        Dict(eye=Box(-np.inf, np.inf, (40, 48, 3)), task=Text(5), charge=Box(0, 1, (1,))),
        lambda *a: {"eye": spot(*a) / 1e4 - 3, "task": "look", "charge": np.float32([1])},
    ),
    "a grid": (Box(0, 255, (8, 10, 3), np.uint8), lambda *a: spot(*a)[::5, ::5] // 100),
    "dials": (
        MultiDiscrete(np.full((2, 3), 10)),
        lambda digit, rng: np.append(5 * digit + rng.integers(5), rng.integers(10, size=5)).reshape(
            2, 3
        ),
    ),
    "nested": (
        Tuple([Dict(x=Box(-1, 1, (5, 5))), Discrete(3, start=-1)]),
        lambda digit, rng: ({"x": np.full((5, 5), digit - 0.5)}, int(rng.integers(-1, 2))),
    ),
}


@pytest.mark.parametrize("name", SHOWN)
def test_an_observation_is_learned_and_acted_on(name):
    result, rng = train(lambda: Quiz(*SHOWN[name]), 1000), np.random.default_rng(0)
    assert result.eval.mean == 1
    policy = qfleet.load(result.run_dir)
    for digit in (0, 1, 1, 0):
        policy.reset()
        assert policy.act(SHOWN[name][1](digit, rng)) == digit


@pytest.mark.parametrize(
    "space",
    [
        Discrete(3, start=-1),
        MultiDiscrete([3, 2], start=[1, -1]),
        Dict(arm=Tuple([Discrete(2), MultiBinary(1)]), grip=Discrete(2)),
    ],
    ids=str,
)
def test_act_returns_the_environments_own_actions(space):
    result = train(lambda: Mirror(space))
    assert result.eval.mean == 1 == play(qfleet.load(result.run_dir), Mirror(space))


@pytest.mark.parametrize("convention", ["observation", "info", "method"])
def test_no_illegal_move_is_made_or_bootstrapped_from(convention):
    """An illegal move raises. With lots 0 and 1 left, selling 1 pays 4 and leaves 1 to come."""
    result = train(lambda: Auction(convention), 3000, **{"learner.gamma": 1, "replay.n_step": 1})
    policy, mask = qfleet.load(result.run_dir), [1, 1, 0, 0]
    assert result.eval.mean == 30 == play(policy, Auction(convention))
    assert 20 < result.random_eval.mean < 30
    obs = {"left": 3, "action_mask": mask} if convention == "observation" else 3
    np.testing.assert_allclose(policy.q_values(obs, mask), [4, 5, -np.inf, -np.inf], atol=0.4)
    if convention != "observation":
        with pytest.raises(ValueError, match="needs the legal actions"):
            policy.act(3)


def test_a_table_keeps_to_the_masks():
    result = qfleet.train("user_envs:Auction-v0", tabular=True, episodes=600, quiet=True)
    assert result.eval.mean == 30
    assert qfleet.load(result.run_dir).act(3) == 1


def test_a_stack_shows_what_has_passed():
    class Recall(Quiz):
        """The digit is shown once, and asked for two steps later."""

        def reset(self, **options):
            self.time = 0
            return super().reset(**options)

        def step(self, action):
            self.time += 1
            _, reward, *_ = super().step(action)
            return np.float32([7]), reward * (self.time == 3), self.time == 3, False, {}

    def make():
        return Recall(Box(0, 9, (1,)), lambda digit, _: np.float32([digit]))

    result = train(make, 2000, frame_stack=3)
    policy = qfleet.load(result.run_dir)
    assert result.eval.mean == 1 == play(policy, make())
    assert policy.act([[[0], [7], [7]], [[1], [7], [7]]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: Mirror(MultiBinary(40)), "about 10.12 combinations.*limit is 4,096"),
        (lambda: Mirror(Box(0, 1, (2,))), "continuous actions"),
        (lambda: Quiz(Text(4), lambda *_: "go"), "only text"),
        (lambda: Quiz(Sequence(Discrete(2)), lambda *_: (1,)), "Sequence, which has no fixed"),
        (lambda: Quiz(Box(0, 1, (3,)), lambda *_: np.zeros(4)), r"shape \(4,\).*says \(3,\)"),
        (lambda: Quiz(Dict(a=Discrete(2)), lambda *_: {"b": 0}), "does not keep to its spaces"),
        (lambda: Quiz(Discrete(3), lambda *_: -1), "is -1, and runs from 0 to 2"),
        (
            lambda: Quiz(Dict(action_mask=MultiBinary(3)), lambda *_: {"action_mask": [1, 1, 1]}),
            "mask has 3 entries, and there are 2 actions",
        ),
    ],
)
def test_what_cannot_be_learned_is_refused_by_name(env, message):
    with pytest.raises(qfleet.QfleetError, match=message):
        train(env)
    assert not list(Path().iterdir())


def test_the_run_says_how_it_read_the_environment_and_that_it_learned_nothing(capsys):
    space = Dict(task=Text(3), map=MultiBinary((6, 6)), gear=Discrete(5))
    shown = {"task": "go", "map": np.ones((6, 6)), "gear": 1}
    train(lambda: Quiz(space, lambda *_: shown), 300, quiet=False)
    said = capsys.readouterr().out
    for line in ("task: text, left out", "map: a grid of 6 by 6", "gear: one of 5", "Random play"):
        assert line in said
    assert "not clearly better than random play" in said.splitlines()[-1]
    train(gauge(), quiet=False)
    assert "not clearly" not in capsys.readouterr().out


def test_arguments_and_wrappers_are_stored_with_the_run(command):
    """Two stairs at best, each -1, doubled, less one. The other order would give -8."""
    Path("stairs.yaml").write_text(
        "env_args:\n  height: 9\n  note: {size: '5', pair: '(1, 2)', more: [1e-3, no, true]}\n"
    )
    flags = "--env user_envs:Stairs-v0 --config stairs.yaml --env-arg height=2 --deterministic"
    flags += " --wrapper user_envs:Doubled --wrapper user_envs:less_one --run-dir run"
    command(*flags.split(), "--steps", 1000, "--replay.warmup", 200)
    command("--run-dir", "run", "--steps", 1500)
    assert summary("run")["eval"]["mean"] == -6
    assert "-6.00 " in command("eval", "run", "--episodes", 10)
    note = {"size": "5", "pair": "(1, 2)", "more": [0.001, "no", True]}
    assert qfleet.load("run").env.arguments == {"height": 2, "note": note}
    before = contents("run")
    assert "cannot change" in command("--run-dir", "run", "--env-arg", "height=3", status=2)
    assert contents("run") == before


def test_a_continued_run_keeps_the_origin_that_it_was_trained_with():
    class Clock:
        starts = iter(range(10**9, 2 * 10**9, 1000))

    def make():
        start = next(Clock.starts)
        return Quiz(Box(0, np.inf, (1,), np.float64), lambda digit, _: np.array([start + digit]))

    first = qfleet.load(train(make, 300, run_dir="run").run_dir).network.encoding.parts[0].origin
    later = qfleet.load(train(make, 600, run_dir="run").run_dir).network.encoding.parts[0].origin
    assert later == first != ()


@pytest.mark.parametrize(
    ("name", "isolated"), [("Stairs", False), ("Licensed", True), ("SharedState", True)]
)
def test_an_environment_that_cannot_share_a_process_gets_its_own(name, isolated):
    env = plan_for(f"user_envs:{name}-v0").config.env
    assert env.isolated == isolated
    envs = make_envs(env, 2)
    envs.reset(0)
    for _ in range(2):
        envs.send(np.array([1, 0]))
        step = envs.receive()
    envs.close()
    assert step.obs.ravel().tolist() == [2, 0]
    assert not [child for child in psutil.Process().children() if name in str(child.cmdline())]


def test_a_slow_simulator_is_stepped_side_by_side_and_learned_from_early():
    config = resolve(Settings, {"env": "user_envs:Stairs-v0", "env_args": {"seconds": 0.1}}, None)
    assert (config.preset, config.settings.replay.warmup) == ("vector", 100)
    assert config.env.isolated
    assert config.env.steps_in(10) == 100


def test_an_endless_episode_is_scored_ten_times_and_no_more():
    result = qfleet.train("user_envs:Thermostat-v0", tabular=True, steps=500, quiet=True)
    assert (result.eval.mean, result.eval.episodes, result.eval.capped) == (27_000, 10, 10)


def test_a_long_evaluation_shows_progress_and_says_where_it_was_cut(monkeypatch, capsys):
    monkeypatch.setattr("qfleet.training.rollouts._NOTICED", 0)
    monkeypatch.setattr("qfleet.training.rollouts._SHIFT", 0.001)
    monkeypatch.setattr("qfleet.monitoring.display._PLAIN_SECONDS", 0)
    result = qfleet.train(
        "user_envs:Thermostat-v0", tabular=True, steps=500, eval={"seconds": 1e-3}
    )
    assert (result.eval.mean, result.eval.protocol) == (300, "greedy, at most 300 steps")
    assert "of 10 episodes are over" in capsys.readouterr().out


@pytest.mark.slow
def test_on_ray_every_instance_is_closed():
    Path("open").mkdir()
    flags = ["--env", "user_envs:Stairs-v0", "--env-arg", "log=open", "--steps", 3000]
    launch(*flags, "--run-dir", "run")
    assert summary("run")["eval"]["mean"] == -3
    assert not list(Path("open").iterdir())
