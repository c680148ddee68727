"""Turns what a user hands to a policy into the batch that its network takes."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from actors.envs.frames import FrameWriter, given_mask
from learner.encoding import Encoding
from learner.spec import NetworkSpec


class PlainInput:
    """For a network that takes uint8 [4, 84, 84], a flat row, or a state's number."""

    def __init__(self, network: NetworkSpec) -> None:
        self._network = network

    def batch(self, obs: Any, mask: Any = None, remember: bool = False) -> tuple[np.ndarray, bool]:
        """And whether `obs` was a single observation."""
        network = self._network
        array, shape = np.asarray(obs), tuple(network.obs_shape)
        if network.states and array.dtype.kind in "iu" and self._are_states(array):
            array = (array[..., None] == np.arange(shape[0])).astype(np.float32)
        if shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"expected {list(shape)} or a batch of it, not {list(array.shape)}")
        if network.pixels and array.dtype != np.uint8:
            raise ValueError(f"expected unscaled uint8 pixels, not {array.dtype}")
        batch = np.array(array, np.uint8 if network.pixels else np.float32, order="C")
        return batch.reshape(-1, *shape), array.shape == shape

    def reset(self) -> None:
        pass

    def _are_states(self, array: np.ndarray) -> bool:
        """Integers are state numbers, unless they are one-hot rows already."""
        states = self._network.obs_shape[0]
        if array.shape[-1:] == (states,) and (array.sum(axis=-1) == 1).all():
            return False
        if array.size and not 0 <= array.min() <= array.max() < states:
            raise ValueError(f"states run from 0 to {states - 1}")
        return True


class EncodedInput:
    """For a network that takes the environment's own observations. A batch is as a gymnasium
    vector environment gives it: each part has one more axis in front."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._write = encoding, FrameWriter(encoding)
        self._parts = [part for part in encoding.parts if part.kind != "text"]
        self._earlier: deque[np.ndarray] = deque(maxlen=encoding.stack - 1)

    def batch(self, obs: Any, mask: Any = None, remember: bool = False) -> tuple[np.ndarray, bool]:
        """And whether `obs` was a single observation."""
        encoding, stack = self._encoding, self._encoding.stack
        mask = given_mask(mask) if isinstance(mask, Mapping) else mask
        if encoding.mask == "observation" and mask is None:
            mask = given_mask(obs)
        if mask is None and encoding.mask and encoding.consumer != "table":
            how = "info" if encoding.mask == "info" else "env.action_masks()"
            raise ValueError(f"this policy needs the legal actions too: call act(obs, {how})")
        if mask is not None and not encoding.mask:
            raise ValueError("this policy was trained without action masks")

        axes = self._leading_axes(obs)
        if not axes:
            frame = self._write(obs, mask)
            earlier = list(self._earlier) or [frame] * (stack - 1)
            if remember:
                self._earlier.extend([*earlier, frame])
            return np.stack([*earlier, frame])[None], True
        if len(axes) > 1 + (stack > 1) or (stack > 1 and axes[-1] != stack):
            what = f"a stack of {stack} or a batch of stacks" if stack > 1 else "or a batch"
            raise ValueError(f"expected one observation, {what}; it has {list(axes)} in front")

        frames = np.empty((*axes, *encoding.obs_spec.shape), encoding.obs_spec.dtype)
        obs, masks = _as_arrays(obs, self._parts), None if mask is None else np.asarray(mask)
        for index in np.ndindex(*axes):
            own = None if masks is None else masks[index[: masks.ndim - 1]]
            frames[index] = self._write(_row(obs, index), own)
        return frames.reshape(-1, stack, frames.shape[-1]), stack > 1 and len(axes) == 1

    def reset(self) -> None:
        self._earlier.clear()

    def _leading_axes(self, obs: Any) -> tuple[int, ...]:
        found = set()
        for part in self._parts:
            name = f"the observation {part.name}".strip()
            try:
                shape = np.shape(part.read(obs))
            except (LookupError, TypeError):
                raise ValueError(f"{name} is missing; pass what the environment returns") from None
            front = len(shape) - len(part.shape)
            if shape == () and part.entries == 1:
                front = 0
            elif front < 0 or shape[front:] != part.shape:
                raise ValueError(
                    f"expected {list(part.shape)} or a batch of it for {name}, not {list(shape)}"
                )
            is_bytes = part.kind == "picture" and part.dtype == "uint8"
            if is_bytes and (dtype := np.asarray(part.read(obs)).dtype).kind == "f":
                raise ValueError(f"expected unscaled uint8 pixels, not {dtype}")
            found.add(shape[:front])
        if len(found) > 1:
            raise ValueError("the observation's parts are batches of different sizes")
        return found.pop()


def _as_arrays(obs: Any, parts: Any) -> Any:
    """Only these parts, with dicts for all that holds them."""
    tree: dict[Any, Any] = {}
    for part in parts:
        if not part.path:
            return np.asarray(obs)
        branch = tree
        for key in part.path[:-1]:
            branch = branch.setdefault(key, {})
        branch[part.path[-1]] = np.asarray(part.read(obs))
    return tree


def _row(tree: Any, index: tuple[int, ...]) -> Any:
    if isinstance(tree, dict):
        return {key: _row(branch, index) for key, branch in tree.items()}
    return tree[index]


def input_for(network: NetworkSpec) -> PlainInput | EncodedInput:
    encoding = network.encoding
    return PlainInput(network) if encoding is None or encoding.is_row else EncodedInput(encoding)
