"""Reads gymnasium's spaces: which parts an observation and an action have, and what each is."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from actors.envs.spec import STACK, EnvError
from learner.encoding import MAX_ONE_HOT, Consumer, Encoding, Kind, Part

Space = gym.Space[Any]
Path = tuple[str | int, ...]

MAX_COMPOUND_ACTIONS = 4096
_MAX_CATEGORIES = 1000  # of an entry beside others; one with more is taken for a count
_MAX_PARTS, _MAX_CHANNELS = 1000, 64
_PICTURE_SIDE, _GRID_SIDE = 32, 5  # the shortest
_FLOAT32_ROOM = 1000  # around 0, within which float32 keeps four decimals
_USED_RANGE = 1 / 8  # of a picture's declared range; if it shows less, that range is not believed


def _leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, gym.spaces.Dict):
        for key, inner in space.items():
            yield from _leaves(inner, (*path, key))
    elif isinstance(space, gym.spaces.Tuple):
        for place, inner in enumerate(space):
            yield from _leaves(inner, (*path, place))
    else:
        yield path, space


def _categories(path: Path, space: Any) -> Part | None:
    """For a space of whole numbers within bounds."""
    if isinstance(space, gym.spaces.Discrete):
        starts, sizes = space.start, space.n
    elif isinstance(space, gym.spaces.MultiDiscrete):
        starts, sizes = space.start, space.nvec
    elif isinstance(space, gym.spaces.MultiBinary):
        starts, sizes = np.zeros(space.shape), np.full(space.shape, 2)
    elif isinstance(space, gym.spaces.Box) and space.dtype.kind != "f" and space.is_bounded():
        starts, sizes = space.low, space.high.astype(float) - space.low + 1
    else:
        return None
    starts, sizes = (tuple(map(int, np.ravel(each))) for each in (starts, sizes))
    return Part("categories", path, space.shape, space.dtype.name, starts, sizes)


def action_parts(name: str, space: Space) -> tuple[Part, ...]:
    parts = [_categories(*leaf) for leaf in _leaves(space)]
    if not (parts and all(parts)):
        raise EnvError(
            f"{name} has continuous actions, {space}; Q-learning needs discrete ones. "
            "A --wrapper can offer a few of them as a Discrete space."
        )
    found = tuple(filter(None, parts))
    count = math.prod(size for part in found for size in part.sizes)
    if count > MAX_COMPOUND_ACTIONS and not isinstance(space, gym.spaces.Discrete):
        shown = f"{count:,}" if count < 10**12 else f"about 10^{math.log10(count):.0f}"
        raise EnvError(
            f"{name}'s actions have {shown} combinations, and Q-learning values each one; the "
            f"limit is {MAX_COMPOUND_ACTIONS:,}. Offer fewer, or choose one part at each step."
        )
    return found


def observation_parts(
    name: str, space: Space, seen: Sequence[Any], consumer: Consumer
) -> tuple[Part, ...]:
    """`seen` are some of its observations."""
    leaves = list(_leaves(space))
    if len(leaves) > _MAX_PARTS:
        raise EnvError(f"{name} shows over {_MAX_PARTS:,} parts; join them into a Box.")
    parts = tuple(_part(name, *leaf, seen, consumer, len(leaves) == 1) for leaf in leaves)
    if all(part.kind == "text" for part in parts):
        raise EnvError(f"{name} shows only text, which a Q-network cannot read.")
    return parts


def has_alternatives(space: Space) -> bool:
    """A `OneOf` has no fixed parts, though gymnasium can flatten it."""
    return any(isinstance(leaf, gym.spaces.OneOf) for _, leaf in _leaves(space))


def default_stack(encoding: Encoding) -> int:
    """A picture shows no motion, unless its author has stacked frames already."""
    is_stacked = [part.channels > 4 or part.planes[0] in (2, 4) for part in encoding.pictures]
    return 1 if all(is_stacked) else STACK


def _part(
    name: str, path: Path, space: Any, seen: Sequence[Any], consumer: Consumer, alone: bool
) -> Part:
    if np.dtype(space.dtype or object).kind in "US":
        return Part("text", path, (), "str")
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        part = _categories(path, space)
        whole = consumer != "network" or (alone and not space.shape)
        if part and max(part.sizes) <= (MAX_ONE_HOT if whole else _MAX_CATEGORIES):
            return part
    elif not isinstance(space, gym.spaces.Box | gym.spaces.MultiBinary):
        raise EnvError(
            f"{name} shows a {type(space).__name__}, which has no fixed shape; "
            "give it a --wrapper that turns that into a Box."
        )

    shape, dtype = space.shape, space.dtype
    binary = isinstance(space, gym.spaces.MultiBinary) or dtype.kind == "b"
    part = Part("bits" if binary else "numbers", path, shape, dtype.name)
    values = np.array([_checked(name, part, obs) for obs in seen], float)
    if len(shape) >= 2 and consumer == "network":
        axis = max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))
        laid_out = dataclasses.replace(part, height_axis=axis)
        if kind := _spatial_kind(laid_out):
            part = dataclasses.replace(laid_out, kind=kind)
    if part.kind == "picture":
        return dataclasses.replace(part, bounds=_bounds(space, values))
    if dtype.itemsize == 8 and part.kind == "numbers":
        far = np.abs(values[0]) > _FLOAT32_ROOM + 100 * np.ptp(values, axis=0)
        if far.any():
            return dataclasses.replace(part, origin=tuple((values[0] * far).tolist()))
    return part


def _checked(name: str, part: Part, obs: Any) -> np.ndarray:
    what = f"{name}'s observation{f' {part.name}' * bool(part.path)}"
    try:
        values = np.asarray(part.read(obs), float)
    except (LookupError, TypeError, ValueError) as error:
        raise EnvError(f"{what} does not fit its observation_space ({error!r}).") from None
    if values.squeeze().shape != tuple(side for side in part.shape if side != 1):
        raise EnvError(
            f"{what} has the shape {values.shape}, and its observation_space says {part.shape}."
        )
    if not np.isfinite(values).all():
        raise EnvError(f"{what} is not finite.")
    return values.ravel()


def _spatial_kind(part: Part) -> Kind | None:
    """A small table of floats is no grid: its columns tend to have different meanings."""
    if part.channels > _MAX_CHANNELS or min(part.sides) < _GRID_SIDE:
        return None
    if min(part.sides) >= _PICTURE_SIDE:
        return "picture"
    return "grid" if len(part.shape) > 2 or np.dtype(part.dtype).kind != "f" else None


def _bounds(space: Any, values: np.ndarray) -> tuple[float, float]:
    """A frame keeps 256 levels, which must cover what the picture really shows."""
    if not isinstance(space, gym.spaces.Box):
        return 0, 1
    low, high = float(space.low.min()), float(space.high.max())
    least, most = float(values.min()), float(values.max())
    if space.dtype.itemsize == 1:  # no level is lost
        return min(low, least), max(high, most, low + 1)
    is_used = most == least or most - least >= _USED_RANGE * (high - low)
    if is_used and 0 < high - low < np.finfo(np.float32).max and low <= least <= most <= high:
        return low, high
    margin = most - least or abs(most) or 1.0
    return (low if least - margin <= low <= least else least - margin), most + margin
