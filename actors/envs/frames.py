"""Follows an encoding: from an environment's observation to a frame, and back for an action."""

import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from learner.encoding import MASK_KEY, SIZE, Encoding, Part


class FrameWriter:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._spec = encoding, encoding.obs_spec
        self._actions = ActionTable(encoding)
        writers = {"categories": _write_categories, "grid": _write_grid}
        parts = encoding.grids if encoding.one_hot else encoding.features + encoding.grids
        ends = itertools.accumulate(part.width for part in parts)
        self._steps = [
            (writers.get(part.kind, _write_numbers), part, slice(end - part.width, end))
            for part, end in zip(parts, ends, strict=True)
        ]

    def __call__(self, obs: Any, mask: Any = None) -> np.ndarray:
        """Raises ValueError for an observation or a mask that does not fit."""
        encoding, start = self._encoding, 0
        floats = frame = np.zeros(self._spec.shape, self._spec.dtype)
        for part in encoding.pictures:
            frame[start : start + part.width] = _shrunk(part, part.read(obs)).ravel()
            floats, start = encoding.floats_of(frame), start + part.width
        if encoding.one_hot:
            floats[self.state(obs)] = 1
        for write, part, place in self._steps:
            write(part, part.read(obs), floats[place])
        if mask is not None:
            floats[-encoding.actions :] = ~self._actions.legal(mask)
        return frame

    def state(self, obs: Any) -> int:
        """The number of an observation whose parts are all categories."""
        number = 0
        for part in self._encoding.features:
            for index, size in zip(_indices(part, part.read(obs)), part.sizes, strict=True):
                number = number * size + index
        return number


def _indices(part: Part, value: Any) -> list[int]:
    values = [value] if type(value) is int else np.ravel(value).tolist()
    indices = []
    for each, start, size in zip(values, part.starts, part.sizes, strict=True):
        if not start <= each < start + size:
            name = f"observation {part.name}".strip()
            raise ValueError(f"{name} is {each}, and runs from {start} to {start + size - 1}")
        indices.append(int(each) - start)
    return indices


def _write_categories(part: Part, value: Any, out: np.ndarray) -> None:
    first = 0
    for index, size in zip(_indices(part, value), part.sizes, strict=True):
        out[first + index], first = 1, first + size


def _write_numbers(part: Part, value: Any, out: np.ndarray) -> None:
    values = np.asarray(value).reshape(part.entries)
    out[:] = values - np.array(part.origin) if part.origin else values


def _write_grid(part: Part, value: Any, out: np.ndarray) -> None:
    """As [channels, height, width]."""
    out[:] = np.reshape(value, part.planes).transpose(0, 3, 1, 2).ravel()


def _shrunk(part: Part, value: Any) -> np.ndarray:
    """uint8 [channels, 84, 84], by averaging areas."""
    planes, (low, high) = np.reshape(value, part.planes), part.bounds
    if planes.dtype != np.uint8 or (low, high) != (0, 255):
        if not np.isfinite(planes).all():
            raise ValueError(f"the picture {part.name} is not finite".replace("  ", " "))
        levels = (planes - np.float32(low)) * np.float32(255 / (high - low))
        planes = np.rint(levels.clip(0, 255)).astype(np.uint8)
    planes = planes.transpose(0, 3, 1, 2).reshape(-1, *part.sides)
    if part.sides == (SIZE, SIZE):
        return planes
    images = (Image.fromarray(plane).resize((SIZE, SIZE), Image.Resampling.BOX) for plane in planes)
    return np.stack([np.asarray(image) for image in images])


def given_mask(value: Any) -> Any:
    """From an observation or an `info`. None if it has none."""
    return value.get(MASK_KEY) if isinstance(value, Mapping) else None


class ActionTable:
    """Numbers the combinations of an action's parts, with the last entry changing fastest."""

    def __init__(self, encoding: Encoding) -> None:
        self._parts, self._sizes = encoding.action_parts, encoding.action_sizes
        self._count, first = encoding.actions, self._parts[0]
        self._start = None if first.shape or first.path else first.starts[0]

    @cached_property
    def _choices(self) -> np.ndarray:
        """[actions, entries], each counted from 0."""
        return np.indices(self._sizes).reshape(len(self._sizes), -1).T

    @cached_property
    def values(self) -> list[np.ndarray]:
        """For each part, [actions, *its shape]."""
        ends = np.cumsum([part.entries for part in self._parts])[:-1]
        return [
            (choices + part.starts).reshape(-1, *part.shape).astype(part.dtype)
            for part, choices in zip(self._parts, np.split(self._choices, ends, 1), strict=True)
        ]

    def action(self, number: Any) -> Any:
        """What the environment takes, for a number or for an array of them."""
        if self._start is not None:
            return number + self._start
        picked = (values.take(number, axis=0) for values in self.values)
        leaves = [leaf if leaf.ndim else int(leaf) for leaf in picked]
        return _nested([(part.path, leaf) for part, leaf in zip(self._parts, leaves, strict=True)])

    def legal(self, mask: Any) -> np.ndarray:
        """[actions], from a mask for each entry in turn, or from one for each combination.

        A mask that forbids everything, as at an episode's end, is taken for none.
        """
        flags = _flat(mask) != 0
        if len(self._sizes) > 1 or len(flags) != self._count:
            flags = flags[self.mask_entries(len(flags))].all(axis=1)
        return flags if flags.any() else ~flags

    def mask_entries(self, length: int) -> np.ndarray:
        """[actions, N]: the entries of a mask of this length that must allow each action."""
        if length == sum(self._sizes):
            return self._choices + np.cumsum([0, *self._sizes[:-1]])
        if length != self._count:
            raise ValueError(
                f"the action mask has {length} entries, and there are {self._count} actions"
            )
        return np.arange(length)[:, None]


def _flat(mask: Any) -> np.ndarray:
    if isinstance(mask, Mapping):
        mask = tuple(mask[key] for key in sorted(mask))
    if isinstance(mask, tuple | list) and not np.isscalar(mask[0]):
        return np.concatenate([_flat(each) for each in mask])
    return np.ravel(mask)


def _nested(leaves: list[tuple[tuple[str | int, ...], Any]]) -> Any:
    if not leaves[0][0]:
        return leaves[0][1]
    branches = {
        key: _nested([(path[1:], leaf) for path, leaf in group])
        for key, group in itertools.groupby(leaves, lambda leaf: leaf[0][0])
    }
    return tuple(branches.values()) if list(branches) == list(range(len(branches))) else branches
