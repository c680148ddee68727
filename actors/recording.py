"""Plays one episode for people to watch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from actors.envs import gridworld
from actors.envs.batch import GymEnvs
from actors.envs.faults import as_env_error
from actors.envs.frames import ActionTable
from actors.envs.spec import FRAME_SKIP, EnvSpec
from actors.envs.vector import AtariEnvs, draw_seed
from actors.exploration import epsilon_greedy
from learner.spec import QFunction

_ATARI_FPS = 60
_GRID_MOVES = ["LEFT", "DOWN", "RIGHT", "UP"]


class VideoFrame(NamedTuple):
    screen: np.ndarray  # uint8 [height, width, 3]
    q_values: np.ndarray
    action: int
    episode_return: float  # so far


def _as_rgb(image: np.ndarray) -> np.ndarray:
    """Floats run to 1, or to 255."""
    if image.dtype.kind == "f" and image.max() <= 1:
        image = image * 255
    return image.clip(0, 255).astype(np.uint8)


class Recorder:
    """ALE's vector environment cannot render, so a twin of the same seed plays in colour."""

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._envs: list[AtariEnvs | GymEnvs]
        if spec.kind == "atari":
            self._envs = [AtariEnvs(spec, 1), twin := AtariEnvs(spec, 1, colour=True)]
            self.fps, self.action_names = _ATARI_FPS / FRAME_SKIP, twin.action_names
            return
        with as_env_error(f"{spec.name} cannot be filmed:"):
            self._envs = [envs := GymEnvs(spec, 1, render=True)]
            self._env = envs.envs[0]
            try:
                envs.reset(0)
                self._env.render()
            except Exception:
                self.close()
                raise
        self.fps = self._env.env.metadata.get("render_fps", 30)
        grid = spec.kind == "lake" or spec.id == gridworld.ID
        action = ActionTable(spec.encoding).action if spec.encoding else int
        names = [f"action {action(number)}" for number in range(envs.spaces.actions)]
        self.action_names = _GRID_MOVES if grid and len(names) == len(_GRID_MOVES) else names

    def close(self) -> None:
        for envs in self._envs:
            envs.close()

    def frames(self, q_function: QFunction, seed: int) -> Iterator[VideoFrame]:
        """Each observation of one episode, the last included."""
        rng, score, over = np.random.default_rng(seed), 0.0, False
        shown = [envs.reset(draw_seed(seed)) for envs in self._envs]
        while True:
            q_values = q_function(shown[0])
            actions = epsilon_greedy(q_values, self._spec.eval_epsilon, rng)
            screen = shown[1][0, -1] if len(shown) > 1 else _as_rgb(self._env.render())
            yield VideoFrame(screen, q_values[0], int(actions[0]), score)
            if over:
                return
            for envs in self._envs:
                envs.send(actions)
            steps = [envs.receive() for envs in self._envs]
            shown, score = [step.obs for step in steps], score + steps[0].reward.item()
            over = steps[0].terminated[0] or steps[0].truncated[0]
