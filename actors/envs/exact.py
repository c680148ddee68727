"""Exact answers, by dynamic programming, for problems whose transitions are known."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

_TOLERANCE, _MAX_SWEEPS = 1e-13, 100_000

# state, action, probability, next state, reward, whether the episode terminates
Outcome = tuple[int, int, float, int, float, bool]


@dataclass(frozen=True)
class Returns:
    """What a policy is worth from the start."""

    discounted: float  # with no step limit
    finite_horizon: float  # the undiscounted sum within the step limit
    average: float  # that sum, per step of the limit


@dataclass(frozen=True)
class Model:
    """A Markov decision process as a flat list of outcomes, in which repeats add up."""

    start: np.ndarray  # [states], probabilities
    actions: int
    pair: np.ndarray  # [outcomes], state * actions + action
    probability: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray

    @classmethod
    def build(cls, start: np.ndarray, actions: int, outcomes: Iterable[Outcome]) -> Self:
        state, action, *rest = map(np.array, zip(*outcomes, strict=True))
        return cls(np.asarray(start, float), actions, state * actions + action, *rest)

    def backup(self, values: np.ndarray, gamma: float) -> np.ndarray:
        """Q-values [states, actions], one step before these state values."""
        worth = self.reward + gamma * np.where(self.terminated, 0, values[self.next_state])
        size = len(self.start) * self.actions
        return np.bincount(self.pair, self.probability * worth, size).reshape(-1, self.actions)

    def q_values(
        self, gamma: float, policy: np.ndarray | None = None, horizon: int | None = None
    ) -> np.ndarray:
        """Q of a policy (an action per state), or of the best play, with `horizon` steps to go."""
        states, values = np.arange(len(self.start)), np.zeros(len(self.start))
        for _ in range(horizon or _MAX_SWEEPS):
            q = self.backup(values, gamma)
            before, values = values, q.max(axis=1) if policy is None else q[states, policy]
            if np.abs(values - before).max() <= _TOLERANCE * np.abs(values).max():
                break
        return q

    def value(
        self, gamma: float, policy: np.ndarray | None = None, horizon: int | None = None
    ) -> float:
        q = self.q_values(gamma, policy, horizon)
        return float(self.start @ (q.max(axis=1) if policy is None else q[range(len(q)), policy]))

    def returns(self, policy: np.ndarray, gamma: float, horizon: int) -> Returns:
        total = self.value(1.0, policy, horizon)
        return Returns(self.value(gamma, policy), total, total / horizon)

    def reachable(self) -> np.ndarray:
        """[states]: where an agent can ever have to act."""
        reached = self.start > 0
        onward = ~self.terminated & (self.probability > 0)
        while True:
            count = reached.sum()
            reached[self.next_state[onward & reached[self.pair // self.actions]]] = True
            if reached.sum() == count:
                return reached
