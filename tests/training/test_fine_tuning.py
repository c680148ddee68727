"""A policy as the start of another run, and on a variant of its environment."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import ROOT, summary

import qfleet

SMALL = {"deterministic": True, "quiet": True, "eval.episodes": 10, "learner.batch_size": 32}
SMALL |= {"replay.warmup": 200, "actor.epsilon_steps": 800, "learner.average": 5}


class Buttons(gym.Env):
    """The button that the number shows pays."""

    observation_space = gym.spaces.Box(0, 1e6, (1,))

    def __init__(self, buttons=3, prize=1.0):
        self.action_space, self.prize = gym.spaces.Discrete(buttons), prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers(3)
        return np.float32([50_000 + 10 * self.shown]), {}

    def step(self, action):
        return np.float32([50_000]), self.prize * (action == self.shown), True, False, {}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run = tmp_path_factory.mktemp("first") / "run"
    more = {"learner.hidden": 24, "replay.ratio": 8, "seed": 5}
    assert qfleet.train(Buttons, steps=1500, run_dir=run, **SMALL | more).eval.mean == 1
    return run


@pytest.mark.parametrize("deterministic", [True, False])
def test_it_plays_well_from_the_first_step_and_needs_its_origin_no_longer(deterministic, trained):
    shutil.copytree(trained, "first")
    more = {"env_args": {"prize": 2.0}, "deterministic": deterministic, "run_dir": "run"}
    result = qfleet.train(Buttons, init_from="first", steps=600, **more)
    assert np.mean([each["return"] for each in qfleet.episodes(result)][:200]) > 1.8
    assert result.eval.mean == 2
    shutil.rmtree("first")
    if deterministic:
        assert qfleet.train(Buttons, init_from="first", steps=700, **more).steps == 700


def test_other_actions_get_a_new_head_on_the_old_layers(trained):
    qfleet.train(Buttons, init_from=trained, env_args={"buttons": 5}, steps=100, run_dir="run")
    old, new = qfleet.load(trained).weights, qfleet.load("run").weights
    np.testing.assert_array_equal(new["dense.1.weight"], old["dense.1.weight"])
    assert new["head.weight"].shape == (6, 24)
    assert "epsilon_start: 1.0" in Path("run/config.yaml").read_text()
    assert qfleet.train(Buttons, run_dir="run", steps=1500).eval.mean == 1


def test_a_stored_atari_run_starts_another_game(command):
    flags = ["--init-from", ROOT / "tests/format-1/pixels", "--env", "Boxing", "--step-limit", 3]
    command(*flags, "--steps", 20, "--deterministic", "--run-dir", "run")
    old, new = qfleet.load(ROOT / "tests/format-1/pixels"), qfleet.load("run")
    assert (summary("run")["updates"], new.network.actions) == (0, 18)
    np.testing.assert_array_equal(new.weights["dense.1.weight"], old.weights["dense.1.weight"])


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"env": "CartPole"}, "other observations"),
        ({"learner.hidden": 99}, "another network than this run's: dense"),
        ({"frame_stack": 2}, "another frame_stack"),
        ({"init_from": "nowhere"}, "does not exist"),
        ({"init_from": ROOT / "tests/format-1/table"}, "holds a table"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(more, cause, trained):
    with pytest.raises(qfleet.QfleetError, match=cause):
        qfleet.train(**{"env": Buttons, "init_from": trained, "run_dir": "run"} | more)
    assert not Path("run").exists()


def test_a_policy_is_scored_on_a_variant(trained, command):
    assert qfleet.evaluate(trained, env=lambda: Buttons(prize=7), episodes=20).mean == 7
    scored = qfleet.evaluate(trained, env=Buttons, env_args={"prize": 3}, episodes=20)
    assert (scored.mean, "prize=3" in scored.protocol) == (3, True)
    with pytest.raises(qfleet.QfleetError, match="other observations or actions"):
        qfleet.evaluate(trained, env=lambda: Buttons(buttons=4))

    qfleet.train("CartPole-v1", steps=100, run_dir="pole", **SMALL)
    said = command("eval", "pole", "--env", "CartPole-v0", "--episodes", 5)
    assert said.startswith("CartPole-v0")
    assert "at most 200 steps" in said
