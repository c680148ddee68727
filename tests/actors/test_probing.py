"""Environments that are handed over wrongly get a message, not a useless policy."""

import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import gymnasium as gym
import pytest
from awkward_envs import Lever
from support import environment

import qfleet
from actors.envs import names


class BareReset(Lever):
    def reset(self, *, seed=None, options=None):
        return super().reset()[0]


class NoSeed(Lever):
    def reset(self):
        return super().reset()


class FourValues(Lever):
    def step(self, action):
        obs, reward, done, _, info = super().step(action)
        return obs, reward, done, info


SHARED = Lever()


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: SHARED, "the same environment each time"),
        (lambda: gym.wrappers.TimeLimit(SHARED, 5), "the same environment each time"),
        (SHARED, "instead of an instance"),
        (lambda: None, "returns NoneType, not a gymnasium.Env"),
        (BareReset, "returns no `info` dict. That is the old gym interface"),
        (NoSeed, "does not take `seed`.* old gym interface"),
        ("Hypothesis-Maze-v0", "type --env hypothesis:Hypothesis-Maze-v0"),
    ],
)
def test_it_is_refused_before_anything_is_written(env, message):
    with pytest.raises(qfleet.QfleetError, match=message):
        qfleet.train(env, steps=100, deterministic=True)
    assert not list(Path().iterdir())


def test_an_old_step_is_named():
    with pytest.raises(qfleet.QfleetError, match=r"got 4\)\. That is the old gym interface"):
        qfleet.train(FourValues, steps=100, deterministic=True)


@pytest.mark.parametrize("entry_point", [Lever, "awkward_envs:Lever", "__main__:Lever"])
def test_an_id_from_a_notebook_works_in_a_process_that_lacks_it(entry_point, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "Lever", Lever, raising=False)
    entry = gym.envs.registration.EnvSpec("Cell-v0", entry_point, kwargs={"size": 7})
    monkeypatch.setitem(gym.registry, "Cell-v0", entry)
    script = "import pickle, sys; from actors.envs.vector import make_envs\n"
    script += (
        "sys.stdout.buffer.write(pickle.dumps(make_envs(pickle.load(sys.stdin.buffer), 1).spaces))"
    )
    sent = cloudpickle.dumps(names.find("Cell-v0"))
    answer = subprocess.check_output([sys.executable, "-c", script], input=sent, env=environment())
    assert pickle.loads(answer).shape == (7,)
