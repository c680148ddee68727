"""Environments whose every step is known in advance. Importing this registers them."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


class Counting(gym.Env):
    """Shows [episode, step], and pays `rewards[episode]` a step, in a cycle."""

    observation_space = gym.spaces.Box(0, np.inf, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length=None, rewards=(1.0,)):
        self.length, self.rewards, self.episode, self.count = length, rewards, -1, 0

    def show(self):
        return np.array([self.episode, self.count], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.count = self.episode + 1, 0
        return self.show(), {}

    def step(self, action):
        self.count += 1
        reward = self.rewards[self.episode % len(self.rewards)]
        return self.show(), reward, self.count == self.length, False, {}


class Faulty(Counting):
    """Goes wrong in its twentieth game."""

    def __init__(self, fault):
        super().__init__(length=10)
        self.fault = fault

    def step(self, action):
        obs, reward, *rest = super().step(action)
        if self.episode == 20:
            if self.fault == "raise":
                raise RuntimeError("the ice melted")
            if self.fault == "reward":
                reward = float("nan")
            if self.fault == "observation":
                obs[0] = float("inf")
            if self.fault == "hang" and not Path("hung").exists():
                Path("hung").touch()
                time.sleep(3600)
        if self.fault == "crash" and self.episode > 12:
            os.kill(os.getpid(), signal.SIGKILL)
        return obs, reward, *rest


class Bandit(gym.Env):
    """One step: the action that equals the state pays 1. States count from 5, actions from -1."""

    observation_space = gym.spaces.Discrete(3, start=5)
    action_space = gym.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(5, 8))
        return self.state, {}

    def step(self, action):
        return self.state, float(action + 1 == self.state - 5), True, False, {}


class Tosses(gym.Env):
    """Two steps, each of which pays 40 one time in four, whatever the action."""

    observation_space = gym.spaces.Discrete(3)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action):
        self.state += 1
        return self.state, 40.0 * (self.np_random.random() < 0.25), self.state == 2, False, {}


gym.register("Tosses-v0", Tosses)
gym.register("CutOff-v0", Counting, max_episode_steps=5)
gym.register("Ending-v0", Counting, kwargs={"length": 4, "rewards": (1.0, 100.0)})
gym.register("Bandit-v0", Bandit)
for fault in ("raise", "reward", "observation", "crash", "hang"):
    gym.register(f"Faulty{fault.title()}-v0", Faulty, kwargs={"fault": fault})
