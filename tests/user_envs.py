"""Environments of the kinds that users write, each with a known best return."""

import copy
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary


class Quiz(gym.Env):
    """One step. `show` turns a hidden digit below `digits` into an observation; naming it pays."""

    def __init__(self, space, show, digits=2, prize=1.0):
        self.observation_space, self.action_space = space, Discrete(digits)
        self.show, self.prize = show, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.digit = int(self.np_random.integers(self.action_space.n))
        self.shown = self.show(self.digit, self.np_random)
        return self.shown, {}

    def step(self, action):
        return self.shown, self.prize * (action == self.digit), True, False, {}


class Mirror(gym.Env):
    """One step, which pays 1 for repeating what is shown."""

    def __init__(self, space):
        self.observation_space = self.action_space = copy.deepcopy(space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        assert action in self.action_space
        same = gym.spaces.flatten(self.action_space, action) == gym.spaces.flatten(
            self.action_space, self.shown
        )
        return self.shown, float(same.all()), True, False, {}


class Auction(gym.Env):
    """Four lots, each sold once. Lot k pays k + 1 times the lots left, so 30 at best."""

    action_space = Discrete(4)

    def __init__(self, convention="info"):
        self.convention = convention
        self.observation_space = Discrete(16)
        if convention == "observation":
            self.observation_space = Dict(left=Discrete(16), action_mask=MultiBinary(4))
        if convention == "method":
            self.action_masks = lambda: self.left > 0

    def look(self):
        number = int(self.left @ [1, 2, 4, 8])
        if self.convention == "observation":
            return {"left": number, "action_mask": self.left.copy()}, {}
        return number, {"action_mask": self.left.copy()} if self.convention == "info" else {}

    def reset(self, *, seed=None, options=None):
        self.left = np.ones(4, np.int8)
        return self.look()

    def step(self, action):
        assert self.left[action], f"lot {action} is sold"
        reward, self.left[action] = float((action + 1) * self.left.sum()), 0
        obs, info = self.look()
        return obs, reward, not self.left.any(), False, info


class Stairs(gym.Env):
    """Climb `height` stairs at -1 a step. It leaves a file in `log` while it is open."""

    action_space = Discrete(2)

    def __init__(self, height=3, seconds=0.0, log=None, note=None):
        self.observation_space, self.seconds = Box(0, height, (1,)), seconds
        self.height, self.note = height, note
        self.file = log and Path(log, f"{os.getpid()}-{id(self)}")
        if self.file:
            self.file.touch()

    def reset(self, *, seed=None, options=None):
        self.stair = 0
        return np.float32([0]), {}

    def step(self, action):
        if self.seconds:
            time.sleep(self.seconds)
        self.stair = max(self.stair + 2 * action - 1, 0)
        return np.float32([self.stair]), -1.0, self.stair == self.height, False, {}

    def close(self):
        if self.file:
            self.file.unlink(missing_ok=True)


class Licensed(Stairs):
    """Refuses a second instance in its process."""

    in_use = False

    def __init__(self):
        if Licensed.in_use:
            raise RuntimeError("the licence is in use")
        Licensed.in_use = True
        super().__init__()

    def close(self):
        Licensed.in_use = False


class SharedState(Stairs):
    """All instances of a process stand on the same stair, and none says so."""

    stair = property(
        lambda _: SharedState.shared, lambda _, stair: setattr(SharedState, "shared", stair)
    )


class Thermostat(gym.Env):
    """It never ends. Action 1 pays 1."""

    observation_space = action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action), False, False, {}


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def less_one(env):
    return gym.wrappers.TransformReward(env, lambda reward: reward - 1)


def dashboard():
    """The speed tells the digit."""
    space = Dict(speed=Box(0, 1, (1,), np.float64), gear=Discrete(3), map=MultiBinary((5, 5)))

    def show(digit, rng):
        gear, cells = int(rng.integers(3)), rng.integers(2, size=(5, 5), dtype=np.int8)
        return {"speed": np.array([digit + 0.0]), "gear": gear, "map": cells}

    return Quiz(space, show)


gym.register("Auction-v0", Auction)
gym.register("Dashboard-v0", dashboard)
gym.register("Thermostat-v0", Thermostat)
for kind in (Stairs, Licensed, SharedState):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=12)
