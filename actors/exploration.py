"""How actions are chosen from Q-values."""

import numpy as np

from actors.settings import ActorSettings

_LADDER_BASE, _LADDER_POWER = 0.4, 7  # Horgan et al. 2018, section 4.1


def epsilon(settings: ActorSettings, steps: int, actor: int, actors: int) -> float:
    if settings.epsilon_ladder:
        return float(_LADDER_BASE ** (1 + _LADDER_POWER * actor / max(actors - 1, 1)))
    done = min(steps / settings.epsilon_steps, 1.0)
    return settings.epsilon_start + done * (settings.epsilon_end - settings.epsilon_start)


def temperature(settings: ActorSettings, steps: int) -> float:
    return settings.temperature * max(1 - steps / settings.temperature_steps, 0)


def epsilon_greedy(q_values: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """[envs, actions] to [envs]."""
    actions: np.ndarray = q_values.argmax(axis=1)
    if epsilon:
        explore = rng.random(len(actions)) < epsilon
        actions = np.where(explore, rng.integers(q_values.shape[1], size=len(actions)), actions)
    return actions


class Explorer:
    """Chooses a collector's actions.

    This is εz-greedy: a random action is held for n steps with a probability in proportion to
    1 / n^2 (Dabney et al. 2021). That reaches places which single random steps, undoing each
    other, do not.
    """

    def __init__(self, settings: ActorSettings, actions: int, rng: np.random.Generator) -> None:
        self._actions, self._rng = actions, rng
        lengths = np.arange(1, settings.epsilon_hold + 1)
        self._probabilities = lengths**-2.0 / (lengths**-2.0).sum()
        self._mean_hold = float(lengths @ self._probabilities)
        self._held, self._left = np.zeros((2, settings.envs), np.int64)

    def choose(
        self,
        q_values: np.ndarray | None,
        epsilon: float,
        temperature: float,
        legal: np.ndarray | None = None,
    ) -> np.ndarray:
        """[envs, actions] to [envs]. Without Q-values, every action is random."""
        holding = self._hold(1.0 if q_values is None else epsilon)
        if legal is not None:  # a held action that is illegal gives way to a random legal one
            other = (legal * (1 + self._rng.random(legal.shape))).argmax(axis=1)
            self._held = np.where(legal[np.arange(len(legal)), self._held], self._held, other)
        if q_values is None:
            return self._held.copy()
        if temperature:  # the largest after Gumbel noise is a draw from the softmax
            q_values = q_values + self._rng.gumbel(scale=temperature, size=q_values.shape)
        return np.where(holding, self._held, q_values.argmax(axis=1))

    def _hold(self, epsilon: float) -> np.ndarray:
        """Begin new holds, and say which environments are in one."""
        probability = epsilon / (epsilon + (1 - epsilon) * self._mean_hold)
        begins = (self._left == 0) & (self._rng.random(len(self._left)) < probability)
        if count := begins.sum():
            self._held[begins] = self._rng.integers(self._actions, size=count)
            self._left[begins] = 1 + self._rng.choice(
                len(self._probabilities), count, p=self._probabilities
            )
        holding: np.ndarray = self._left > 0
        self._left -= holding
        return holding
