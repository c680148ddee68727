"""One gymnasium environment, with numbered actions and with frames for observations."""

import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from actors.envs.frames import ActionTable, FrameWriter, given_mask
from actors.envs.making import Env, make_env
from actors.envs.plain import PlainFrames, is_image
from actors.envs.spec import EnvError, EnvSpec, Spaces
from learner.encoding import MaskSource

_LAKE_FRAMES: dict[Any, np.ndarray] = {}


def current_mask(source: MaskSource | None, env: Env, obs: Any, info: Any) -> Any:
    if source == "method":
        return env.get_wrapper_attr("action_masks")()
    return source and given_mask(obs if source == "observation" else info)


def screen(name: str, env: Env) -> np.ndarray:
    image: Any = env.render() if env.render_mode == "rgb_array" else None
    if image is None:
        raise EnvError(f"{name} has no pixels: it renders nothing to rgb_array.")
    return np.asarray(image)


class GymEnv:
    def __init__(self, spec: EnvSpec, render: bool = False) -> None:
        self._spec, self.info, encoding = spec, dict[str, Any](), spec.encoding
        self.env, self.step_limit = make_env(spec, render or bool(encoding and encoding.rendered))
        self.frame: Callable[[Any], np.ndarray]  # of the newest observation
        self.state: Callable[[Any], int]  # the number of a discrete observation
        self._action: Callable[[int], Any]
        if encoding:
            self._encoding, self._write = encoding, FrameWriter(encoding)
            self._actions = ActionTable(encoding)
            self.frame, self.state = self._encoded, self._write.state
            self._action, self.spaces = self._actions.action, Spaces.of(encoding)
            return

        space, actions = self.env.observation_space, self.env.action_space
        self._plain = PlainFrames(space, int(actions.n), spec.pixels)  # type: ignore[attr-defined]
        self.frame, self.state = self._plain.frame, self._plain.state
        self._action, self.spaces = int(actions.start).__add__, self._plain.spaces  # type: ignore[attr-defined]
        if spec.pixels and not is_image(space):
            self.env.close()
            self.env, self.frame = make_env(spec, render=True)[0], self._rendered

    def reset(self, seed: int | None = None) -> Any:
        obs, self.info = self.env.reset(seed=seed)
        return obs

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        obs, reward, terminated, truncated, self.info = self.env.step(self._action(action))
        reward = reward.item() if isinstance(reward, np.ndarray) else reward
        return obs, float(reward), terminated, truncated

    def legal(self, obs: Any) -> np.ndarray | None:
        """[actions], for the newest observation. None where all are."""
        encoding = self._spec.encoding
        mask = encoding and current_mask(encoding.mask, self.env, obs, self.info)
        return None if mask is None else self._actions.legal(mask)

    def render(self) -> np.ndarray:
        return screen(self._spec.name, self.env)

    def _encoded(self, obs: Any) -> np.ndarray:
        mask = current_mask(self._encoding.mask, self.env, obs, self.info)
        try:
            return self._write(self.render() if self._encoding.rendered else obs, mask)
        except (LookupError, TypeError, ValueError) as error:
            raise EnvError(f"{self._spec.name} does not keep to its spaces: {error}.") from error

    def _rendered(self, obs: Any) -> np.ndarray:
        """Drawing is slow, and a lake shows only the player's cell and last move."""
        lake: Any = self.env.unwrapped
        is_lake = self._spec.kind == "lake"
        view = is_lake and (lake.desc.tobytes(), lake.ncol, obs, getattr(lake, "lastaction", None))
        frame = _LAKE_FRAMES.get(view)
        if frame is None:
            image = self.render()
            if image.dtype != np.uint8:
                raise EnvError(f"{self._spec.name} renders {image.dtype}; pixels must be uint8.")
            frame = self._plain.frame(image)
            if view:
                _LAKE_FRAMES[view] = frame
        return frame


def is_in_environment(frame: FrameType | None) -> bool:
    """Whether this stack frame runs inside an environment's `reset` or `step`."""
    calls = (GymEnv.reset.__code__, GymEnv.step.__code__)
    return bool(frame) and any(each.f_code in calls for each, _ in traceback.walk_stack(frame))
