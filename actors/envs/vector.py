"""Makes the batch that suits an environment: emulators, or gymnasium's in or out of process."""

import functools

import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv

from actors.envs import probing
from actors.envs.batch import Envs, GymEnvs, Step
from actors.envs.isolation import IsolatedEnvs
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
        self._ended, self._info_keys = np.zeros(count, bool), spec.info_keys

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
        logged = np.full((len(obs), len(self._info_keys)), np.nan)
        for column, key in enumerate(self._info_keys):
            logged[:, column] = info.get(key, np.nan)
        return Step(obs, reward, terminated, truncated, life_lost, logged)

    def close(self) -> None:
        self._env.close()


def make_envs(spec: EnvSpec, count: int, threads: int = 1) -> Envs:
    """Only emulators can use more than one thread."""
    if spec.kind == "atari":
        return AtariEnvs(spec, count, threads)
    return IsolatedEnvs(spec, count) if spec.isolated else GymEnvs(spec, count)


@functools.cache
def _atari_spaces(rom: str) -> Spaces:
    return AtariEnvs(EnvSpec(rom, "atari", rom), 1).spaces


def probe(spec: EnvSpec, wanted: probing.Wanted | None = None) -> tuple[EnvSpec, Spaces]:
    """The spec with nothing left open, and its spaces. Raises EnvError if it cannot be played."""
    return (spec, _atari_spaces(spec.id)) if spec.kind == "atari" else probing.probe(spec, wanted)


def draw_seed(*entropy: int) -> int:
    """A seed that ALE accepts, unrelated to that of any other `entropy`."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 2)
