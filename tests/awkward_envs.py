"""Environments with the traits that users' own have. Importing this registers them."""

import os
import signal
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil

from actors.envs.gymenv import is_in_environment

TOLLS = np.random.default_rng(1).integers(10, size=(12, 3))


class Tolls(gym.Env):
    """Twelve steps without chance, so a policy's score is exact. It shows only the step modulo 4,
    so what is learned keeps changing, for better and for worse."""

    observation_space = gym.spaces.Discrete(4)
    action_space = gym.spaces.Discrete(3)
    on_step = staticmethod(lambda: None)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        if is_in_environment(sys._getframe()):  # so not in the probe
            self.on_step()
        reward, self.time = float(TOLLS[self.time, action]), self.time + 1
        return self.time % 4, reward, self.time == len(TOLLS), False, {}

    @staticmethod
    def worth(policy):
        return sum(row[policy.act(time % 4)] for time, row in enumerate(TOLLS))


class Raffle(gym.Env):
    """One step. Action 0 pays 80, and action 1 pays 400 one time in ten."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        prize = 400.0 if self.np_random.integers(10) == 0 else 0.0
        return 1, prize if action else 80.0, True, False, {}


class Lever(gym.Env):
    """Action 1 pays 1, for ten steps. `screen` is what it renders."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    action_space = gym.spaces.Discrete(2)

    def __init__(self, render_mode=None, screen=None, size=2, length=10):
        self.render_mode, self.screen, self.length = render_mode, screen, length
        self.observation_space = gym.spaces.Box(0, 1, (size,))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observation_space.high, {}

    def step(self, action):
        self.time += 1
        return self.observation_space.high, float(action), self.time == self.length, False, {}

    def render(self):
        return self.screen


class Fragile(Lever):
    """Kills the first two actors after a chunk each. The first evaluator dies, the next hangs."""

    steps = 0  # of this process

    def step(self, action):
        Fragile.steps += 1
        if Fragile.steps == 400:
            if "ActorService" in psutil.Process().cmdline()[0] and self.count("actor") <= 2:
                os.kill(os.getpid(), signal.SIGSEGV)
        elif Fragile.steps == 50 and "EvaluatorService" in psutil.Process().cmdline()[0]:
            if (count := self.count("evaluator")) == 1:
                os.kill(os.getpid(), signal.SIGSEGV)
            time.sleep(3600 * (count == 2))
        return super().step(action)

    @staticmethod
    def count(role):
        Path(f"{role}-{os.getpid()}").touch()
        return len(list(Path().glob(f"{role}-*")))


class Hall(gym.Env):
    """Many states, with their transitions in `P`. Action 1 walks on and pays 1, for five steps."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, states=20_000):
        self.observation_space = gym.spaces.Discrete(states)
        self.initial_state_distrib = np.full(states, 1 / states)
        self.P = self.transitions(states)

    @staticmethod
    def transitions(states, known={}):  # noqa: B006
        if states not in known:
            known[states] = [
                [[(1.0, (state + move) % states, float(move), False)] for move in (0, 1)]
                for state in range(states)
            ]
        return known[states]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(len(self.P)))
        return self.state, {}

    def step(self, action):
        _, self.state, reward, _ = self.P[self.state][action][0]
        return self.state, reward, False, False, {}


class Mislabelled(Tolls):
    """Its `P` is no table of transitions."""

    P = [None] * 4


for kind in (Tolls, Raffle, Lever, Fragile, Mislabelled):
    gym.register(f"{kind.__name__}-v0", kind)
gym.register("Hall-v0", Hall, max_episode_steps=5)
gym.register("FloatScreen-v0", Lever, kwargs={"screen": np.full((64, 64, 3), 0.5, np.float32)})
gym.register("TextScreen-v0", Lever, kwargs={"screen": "lever: down"})
gym.register("Broad-v0", Lever, kwargs={"size": 1_000_000})
