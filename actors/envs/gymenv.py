"""Builds one gymnasium environment, and turns what it shows into frames."""

import math
import os
import traceback
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from actors.envs import gridworld
from actors.envs.spec import DEFAULT_STEP_LIMIT, PIXELS, SIZE, EnvError, EnvSpec, Spaces
from replay.chunk import ObservationSpec

Env = gym.Env[Any, Any]

MAX_ONE_HOT = 100_000  # states; beyond, each part of a state gets its own one-hot row
_LAKE_FRAMES: dict[Any, np.ndarray] = {}


def _make(spec: EnvSpec, render: bool) -> Env:
    if spec.factory is not None:
        made = spec.factory()
        if not isinstance(made, gym.Env):
            raise EnvError(f"{spec.name} returns {type(made).__name__}, not a gymnasium.Env.")
        return made
    if spec.kind == "factory":
        raise EnvError("this run's environment came from a Python factory; pass it as `env`.")
    options: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
    if render:
        # pygame draws off screen: it needs no window, no sound card and no greeting.
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if spec.map:
        options["desc"] = spec.map
    if spec.slippery is not None:
        options["is_slippery"] = spec.slippery
    gridworld.register()
    with warnings.catch_warnings(action="ignore"):
        return gym.make(
            spec.registration or spec.id, spec.step_limit, disable_env_checker=True, **options
        )


def _is_image(space: gym.Space[Any]) -> bool:
    shape = space.shape or ()
    picture = len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))
    return picture and space.dtype == np.uint8 and min(shape[:2]) >= 32


def shrink(image: np.ndarray) -> np.ndarray:
    """Grayscale and 84 by 84, by averaging areas, as for Atari."""
    if image.shape[-1] == 1:
        image = image[..., 0]
    return np.asarray(
        Image.fromarray(image).convert("L").resize((SIZE, SIZE), Image.Resampling.BOX)
    )


class GymEnv:
    """An environment with actions from 0, a step limit, and `frame` to encode its observations."""

    def __init__(self, spec: EnvSpec, render: bool = False) -> None:
        self._name = spec.name
        env = _make(spec, render)
        if spec.pixels and not render and not _is_image(env.observation_space):
            env.close()
            env = _make(spec, render=True)
        if not isinstance(env.action_space, gym.spaces.Discrete):
            what = "continuous" if isinstance(env.action_space, gym.spaces.Box) else "compound"
            raise EnvError(
                f"{spec.name} has {what} actions, {env.action_space}; "
                "Q-learning needs one discrete action a step."
            )
        own_limit = env.spec.max_episode_steps if env.spec else None
        self.step_limit = spec.step_limit or own_limit or DEFAULT_STEP_LIMIT
        if self.step_limit != own_limit:
            env = gym.wrappers.TimeLimit(env, self.step_limit)
        self.env, self._first_action = env, int(env.action_space.start)  # type: ignore[attr-defined]

        space, actions = env.observation_space, int(env.action_space.n)  # type: ignore[attr-defined]
        self._ranges = _ranges(space)
        states = math.prod(map(len, self._ranges)) if self._ranges else None
        self.frame: Callable[[Any], np.ndarray]
        if _is_image(space):
            self.frame, obs_spec = shrink, PIXELS
        elif spec.pixels:
            self._lake = (spec.id, *(spec.map or ())) if spec.kind == "lake" else None
            self.frame, obs_spec = self._rendered, PIXELS
        elif states and states <= MAX_ONE_HOT:
            self.frame, obs_spec = self._one_hot, ObservationSpec((states,), "float32", stack=1)
        else:
            self.frame = lambda obs: np.asarray(gym.spaces.flatten(space, obs))
            obs_spec = ObservationSpec((gym.spaces.flatdim(space),), "float32", stack=1)
        self.spaces = Spaces(obs_spec, actions, states)

    def reset(self, seed: int | None = None) -> Any:
        return self.env.reset(seed=seed)[0]

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        obs, reward, terminated, truncated, _ = self.env.step(action + self._first_action)
        return obs, float(reward), terminated, truncated

    def render(self) -> np.ndarray:
        image: Any = self.env.render() if self.env.render_mode == "rgb_array" else None
        if image is None:
            raise EnvError(f"{self._name} has no pixels: it renders nothing to rgb_array.")
        return np.asarray(image)

    def state(self, obs: Any) -> int:
        """The number of a discrete observation."""
        if len(self._ranges) == 1 and not isinstance(obs, tuple | np.ndarray):
            return int(obs) - self._ranges[0].start
        number = 0
        for part, values in zip(obs, self._ranges, strict=True):
            number = number * len(values) + int(part) - values.start
        return number

    def _rendered(self, obs: Any) -> np.ndarray:
        """Drawing is slow, and a lake shows only the player's cell and last move."""
        view = self._lake and (self._lake, obs, getattr(self.env.unwrapped, "lastaction", None))
        frame = _LAKE_FRAMES.get(view)
        if frame is None:
            image = self.render()
            if image.dtype != np.uint8:
                raise EnvError(f"{self._name} renders {image.dtype}, and pixels must be uint8.")
            frame = shrink(image)
            if view:
                _LAKE_FRAMES[view] = frame
        return frame

    def _one_hot(self, obs: Any) -> np.ndarray:
        row = np.zeros(self.spaces.obs_spec.shape, np.float32)
        row[self.state(obs)] = 1
        return row


def _ranges(space: gym.Space[Any]) -> list[range]:
    """The values of each part of a discrete space. Empty for any other space."""
    parts: list[Any] = [space]
    if isinstance(space, gym.spaces.Tuple | gym.spaces.MultiDiscrete):
        parts = [space[index] for index in range(len(space))]
    if not all(isinstance(part, gym.spaces.Discrete) for part in parts):
        return []
    return [range(int(part.start), int(part.start + part.n)) for part in parts]


def is_in_environment(frame: FrameType | None) -> bool:
    """Whether this stack frame runs inside an environment's `reset` or `step`."""
    calls = (GymEnv.reset.__code__, GymEnv.step.__code__)
    return bool(frame) and any(each.f_code in calls for each, _ in traceback.walk_stack(frame))
