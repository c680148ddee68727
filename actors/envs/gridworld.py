"""The grid of Mitchell's *Machine Learning*, chapter 13: two rows of three, the goal top right."""

from typing import Any

import gymnasium as gym
import numpy as np

ID = "GridWorld-v0"
_MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]  # left, down, right, up, as in FrozenLake
_ROWS, _COLUMNS, _GOAL, _PRIZE = 2, 3, 2, 100.0
_CELL = 96  # pixels


class GridWorld(gym.Env[Any, Any]):
    """States 0 to 5 are s1 to s6. An episode starts anywhere but in the goal."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.desc = np.asarray(["SSG", "SSS"], dtype="c")
        states = _ROWS * _COLUMNS
        self.observation_space = gym.spaces.Discrete(states)
        self.action_space = gym.spaces.Discrete(len(_MOVES))
        self.initial_state_distrib = (np.arange(states) != _GOAL) / (states - 1)
        self.P = {
            state: {action: [self._outcome(state, move)] for action, move in enumerate(_MOVES)}
            for state in range(states)
        }
        self.s = 0

    @staticmethod
    def _outcome(state: int, move: tuple[int, int]) -> tuple[float, int, float, bool]:
        if state == _GOAL:
            return 1.0, state, 0.0, True
        row, column = state // _COLUMNS + move[0], state % _COLUMNS + move[1]
        inside = 0 <= row < _ROWS and 0 <= column < _COLUMNS
        after = row * _COLUMNS + column if inside else state
        return 1.0, after, _PRIZE * (after == _GOAL), after == _GOAL

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.s = int(self.np_random.choice(len(self.P), p=self.initial_state_distrib))
        return self.s, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        _, self.s, reward, terminated = self.P[self.s][action][0]
        return self.s, reward, terminated, False, {}

    def render(self) -> Any:
        cells = np.full((_ROWS * _COLUMNS, _CELL, _CELL, 3), 90, np.uint8)
        cells[:, 2:-2, 2:-2] = 235
        cells[_GOAL, 2:-2, 2:-2] = (120, 200, 120)
        cells[self.s, _CELL // 3 : -_CELL // 3, _CELL // 3 : -_CELL // 3] = (40, 80, 200)
        grid = cells.reshape(_ROWS, _COLUMNS, _CELL, _CELL, 3).swapaxes(1, 2)
        return grid.reshape(_ROWS * _CELL, _COLUMNS * _CELL, 3)


def register() -> None:
    if ID not in gym.registry:
        gym.register(ID, entry_point=f"{__name__}:GridWorld", max_episode_steps=100)
