"""Frames that need no encoding: one grayscale picture, or one flat row.

Rendered lakes and the pictures for a user's encoder are of this kind, and so is every environment
of a run in format 1.
"""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from actors.envs.spec import PIXELS, SIZE, Spaces
from learner.encoding import MAX_ONE_HOT
from replay.chunk import ObservationSpec


def is_image(space: gym.Space[Any]) -> bool:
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


class PlainFrames:
    def __init__(self, space: gym.Space[Any], actions: int, pixels: bool) -> None:
        self._ranges = _ranges(space)
        states = math.prod(map(len, self._ranges)) if self._ranges else None
        self.frame: Callable[[Any], np.ndarray]
        if pixels or is_image(space):
            self.frame, obs_spec = shrink, PIXELS
        elif states and states <= MAX_ONE_HOT:
            self.frame, obs_spec = self._one_hot, ObservationSpec((states,), "float32", stack=1)
        else:
            self.frame = lambda obs: np.asarray(gym.spaces.flatten(space, obs))
            obs_spec = ObservationSpec((gym.spaces.flatdim(space),), "float32", stack=1)
        self.spaces = Spaces(obs_spec, actions, states)

    def state(self, obs: Any) -> int:
        if len(self._ranges) == 1 and not isinstance(obs, tuple | np.ndarray):
            return int(obs) - self._ranges[0].start
        number = 0
        for part, values in zip(obs, self._ranges, strict=True):
            number = number * len(values) + int(part) - values.start
        return number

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
