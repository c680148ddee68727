"""Batches of environments behind one interface.

The step after an ending ignores its action and starts a new episode. Rewards are unclipped, and
a new stack is padded with zeros.
"""

import functools
from typing import NamedTuple, Protocol

import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv

from actors.envs import gymenv, probing
from actors.envs.faults import as_env_error
from actors.envs.spec import (
    DEFAULT_STEP_LIMIT,
    FRAME_SKIP,
    NOOP_MAX,
    PIXELS,
    SIZE,
    STACK,
    EnvSpec,
    Spaces,
)


class Step(NamedTuple):
    obs: np.ndarray  # [envs, stack, *frame shape]
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: np.ndarray


class Envs(Protocol):
    spaces: Spaces

    def reset(self, seed: int) -> np.ndarray: ...

    def send(self, actions: np.ndarray) -> None:
        """Start a step, which may run in the background until `receive`."""

    def receive(self) -> Step: ...

    def close(self) -> None: ...


class AtariEnvs:
    def __init__(self, spec: EnvSpec, count: int, threads: int = 1, colour: bool = False) -> None:
        """`colour` shows the whole screen instead of the network's frames, in the same episode."""
        ALEInterface.setLoggerMode(LoggerMode.Error)
        height, width = (210, 160) if colour else (SIZE, SIZE)
        self._env = AtariVectorEnv(
            spec.id,
            count,
            num_threads=threads,
            max_num_frames_per_episode=(spec.step_limit or DEFAULT_STEP_LIMIT) * FRAME_SKIP,
            repeat_action_probability=spec.sticky,
            img_height=height,
            img_width=width,
            grayscale=not colour,
            stack_num=STACK,
            frameskip=FRAME_SKIP,
            noop_max=NOOP_MAX,
            reward_clipping=False,
            use_fire_reset=False,
        )
        self.action_names = [action.name for action in self._env.ale.get_action_set()]
        self.spaces = Spaces(PIXELS, len(self.action_names))
        self.lives = np.zeros(count, np.int32)
        self._ended = np.zeros(count, bool)

    def reset(self, seed: int) -> np.ndarray:
        obs: np.ndarray
        obs, info = self._env.reset(seed=seed)
        self.lives, self._ended[:] = info["lives"], False
        return obs

    def send(self, actions: np.ndarray) -> None:
        self._env.send(actions)

    def receive(self) -> Step:
        obs, reward, terminated, truncated, info = self._env.recv()
        life_lost = (info["lives"] < self.lives) & ~self._ended
        self.lives, self._ended = info["lives"], terminated | truncated
        return Step(obs, reward, terminated, truncated, life_lost)

    def close(self) -> None:
        self._env.close()


class GymEnvs:
    def __init__(self, spec: EnvSpec, count: int, render: bool = False) -> None:
        self._as_env_error = as_env_error(f"{spec.name} raised")
        with self._as_env_error:
            self.envs = [gymenv.GymEnv(spec, render) for _ in range(count)]
        self.spaces = self.envs[0].spaces
        obs_spec = self.spaces.obs_spec
        self._obs = np.zeros((count, obs_spec.stack, *obs_spec.shape), obs_spec.dtype)
        self._ended = [False] * count
        self._actions: list[int] = []

    def reset(self, seed: int) -> np.ndarray:
        self._obs = np.zeros_like(self._obs)
        self._ended = [False] * len(self.envs)
        with self._as_env_error:
            for index, env in enumerate(self.envs):
                self._obs[index, -1] = env.frame(env.reset(seed + index))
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
                    shown, obs[index] = env.reset(), 0
                else:
                    shown, reward, over, cut_off = env.step(self._actions[index])
                    rewards[index], terminated[index], truncated[index] = reward, over, cut_off
                obs[index, -1] = env.frame(shown)
        self._obs, self._ended = obs, (terminated | truncated).tolist()
        return Step(obs, rewards, terminated, truncated, life_lost)

    def close(self) -> None:
        for env in self.envs:
            env.env.close()


def make_envs(spec: EnvSpec, count: int, threads: int = 1) -> Envs:
    """Only emulators can use more than one thread."""
    return AtariEnvs(spec, count, threads) if spec.kind == "atari" else GymEnvs(spec, count)


@functools.cache
def _atari_spaces(rom: str) -> Spaces:
    return AtariEnvs(EnvSpec(rom, "atari", rom), 1).spaces


def probe(spec: EnvSpec) -> tuple[EnvSpec, Spaces]:
    """The spec with nothing left open, and its spaces. Raises EnvError if it cannot be played."""
    return (spec, _atari_spaces(spec.id)) if spec.kind == "atari" else probing.probe(spec)


def draw_seed(*entropy: int) -> int:
    """A seed that ALE accepts, unrelated to that of any other `entropy`."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 2)
