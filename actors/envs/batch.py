"""The interface of a batch of environments, and gymnasium's behind it.

The step after an ending ignores its action and starts a new episode. Rewards are unclipped.
"""

import functools
import operator
from typing import Any, NamedTuple, Protocol

import numpy as np

from actors.envs import gymenv
from actors.envs.faults import as_env_error
from actors.envs.spec import EnvSpec, Spaces


class Step(NamedTuple):
    obs: np.ndarray  # [envs, stack, *frame shape]
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: np.ndarray
    info: np.ndarray  # [envs, the spec's info keys], NaN where there is no number


class Envs(Protocol):
    @property
    def spaces(self) -> Spaces: ...

    def reset(self, seed: int) -> np.ndarray: ...

    def send(self, actions: np.ndarray) -> None:
        """Start a step, which may run in the background until `receive`."""

    def receive(self) -> Step: ...

    def close(self) -> None: ...


def _number(info: Any, key: str) -> float:
    """A key with dots may lead into nested dicts."""
    try:
        value = (
            info[key] if key in info else functools.reduce(operator.getitem, key.split("."), info)
        )
        return float(np.asarray(value).item())
    except (LookupError, TypeError, ValueError):
        return np.nan


class GymEnvs:
    def __init__(self, spec: EnvSpec, count: int, render: bool = False) -> None:
        self._as_env_error = as_env_error(f"{spec.name} raised")
        with self._as_env_error:
            self.envs = [gymenv.GymEnv(spec, render) for _ in range(count)]
        self.spaces = self.envs[0].spaces
        obs_spec = self.spaces.obs_spec
        self._obs = np.zeros((count, obs_spec.stack, *obs_spec.shape), obs_spec.dtype)
        self._first = slice(None if obs_spec.repeats_first else -1, None)  # of a new stack
        self._ended = [False] * count
        self._actions: list[int] = []
        self._info_keys, self._no_info = spec.info_keys, np.empty((count, 0))

    def reset(self, seed: int) -> np.ndarray:
        self._obs = np.zeros_like(self._obs)
        self._ended = [False] * len(self.envs)
        with self._as_env_error:
            for index, env in enumerate(self.envs):
                self._obs[index, self._first] = env.frame(env.reset(seed + index))
        return self._obs

    def send(self, actions: np.ndarray) -> None:
        self._actions = actions.tolist()

    def receive(self) -> Step:
        obs, rewards = np.empty_like(self._obs), np.zeros(len(self.envs))
        terminated, truncated, life_lost = np.zeros((3, len(self.envs)), bool)
        obs[:, :-1] = self._obs[:, 1:]
        with self._as_env_error:
            for index, env in enumerate(self.envs):
                if self._ended[index]:
                    obs[index] = 0
                    obs[index, self._first] = env.frame(env.reset())
                else:
                    shown, reward, over, cut_off = env.step(self._actions[index])
                    rewards[index], terminated[index], truncated[index] = reward, over, cut_off
                    obs[index, -1] = env.frame(shown)
        self._obs, self._ended = obs, (terminated | truncated).tolist()
        info = self._no_info
        if self._info_keys:
            info = np.array([[_number(env.info, k) for k in self._info_keys] for env in self.envs])
        return Step(obs, rewards, terminated, truncated, life_lost, info)

    def close(self) -> None:
        for env in self.envs:
            env.env.close()
