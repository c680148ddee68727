"""Environments that are handed over wrongly get a message, not a useless policy."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import cloudpickle
import gymnasium as gym
import pytest
from awkward_envs import Lever
from support import environment

import qfleet
from actors.envs import names, probing
from actors.envs.spec import EnvError, EnvSpec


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
        (FourValues, r"got 4\)\. That is the old gym interface"),
        (NoSeed, "does not take `seed`.* old gym interface"),
        ("Hypothesis-Maze-v0", "type --env hypothesis:Hypothesis-Maze-v0"),
    ],
)
def test_it_is_refused_before_anything_is_written(env, message):
    with pytest.raises(qfleet.QfleetError, match=message):
        qfleet.train(env, steps=100, deterministic=True)
    assert not list(Path().iterdir())


class Crashing(Lever):
    """In the first `crashes` processes that step it."""

    def __init__(self, crashes):
        super().__init__()
        self.crashes = crashes

    def step(self, action):
        Path(f"process-{os.getpid()}").touch()
        if len(list(Path().glob("process-*"))) <= self.crashes:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


def test_a_crash_in_the_probe_costs_only_another_try(monkeypatch):
    monkeypatch.setattr(probing, "_TRIES", 2)
    with pytest.raises(EnvError, match="crashed, with status -9, 2 times"):
        probing.probe(EnvSpec("it", "factory", "it", factory=lambda: Crashing(3)))
    spec, spaces = probing.probe(EnvSpec("it", "factory", "it", factory=lambda: Crashing(3)))
    assert (spaces.shape, spec.factory().crashes) == ((2,), 3)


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
