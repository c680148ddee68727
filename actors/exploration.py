"""Epsilon-greedy exploration."""

import numpy as np

from actors.settings import ActorSettings

_LADDER_BASE, _LADDER_POWER = 0.4, 7  # Horgan et al. 2018, section 4.1


def epsilon(settings: ActorSettings, steps: int, actor: int, actors: int) -> float:
    if settings.epsilon_ladder:
        return float(_LADDER_BASE ** (1 + _LADDER_POWER * actor / max(actors - 1, 1)))
    done = min(steps / settings.epsilon_steps, 1.0)
    return settings.epsilon_start + done * (settings.epsilon_end - settings.epsilon_start)


def epsilon_greedy(q_values: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """[envs, actions] to [envs]."""
    actions: np.ndarray = q_values.argmax(axis=1)
    if epsilon:
        explore = rng.random(len(actions)) < epsilon
        actions = np.where(explore, rng.integers(q_values.shape[1], size=len(actions)), actions)
    return actions
