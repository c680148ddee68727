"""Q-learning with a table (Watkins 1989; Mitchell, *Machine Learning*, chapter 13)."""

import math
import random

import numpy as np

from learner.settings import TabularSettings
from learner.spec import ILLEGAL, Weights


class Table:
    """Plain lists and `random`: one state at a time, they are several times faster than numpy."""

    def __init__(self, settings: TabularSettings, states: int, actions: int, seed: int) -> None:
        self._settings, self._rng = settings, random.Random(seed)
        self._q = [[settings.initial_value] * actions for _ in range(states)]
        self._visits = [[0] * actions for _ in range(states)]
        self._actions = range(actions)

    @property
    def q_values(self) -> np.ndarray:
        return np.array(self._q)

    def state(self) -> Weights:
        rng = np.array(self._rng.getstate()[1], np.int64)
        visits = np.array(self._visits)
        counts = dict.fromkeys(("updates", "samples"), np.array(visits.sum()))
        return {"q": self.q_values, "visits": visits, "rng": rng} | counts

    def restore(self, state: Weights) -> None:
        self._q, self._visits = state["q"].tolist(), state["visits"].tolist()
        self._rng.setstate((self._rng.VERSION, tuple(state["rng"].tolist()), None))

    def epsilon(self, episode: int) -> float:
        settings = self._settings
        return max(settings.epsilon_end, settings.epsilon_decay**episode)

    def forbid(self, state: int, actions: list[int]) -> None:
        for action in actions:
            self._q[state][action] = ILLEGAL

    def choose(self, state: int, episode: int) -> int:
        settings, rng, values = self._settings, self._rng, self._q[state]
        if settings.explore == "softmax":  # in proportion to k ** Q
            top, log_k = max(values), math.log(settings.k)
            return rng.choices(self._actions, [math.exp((q - top) * log_k) for q in values])[0]
        if settings.explore == "noise":
            values = [q + rng.gauss() / (episode + 1) for q in values]
        elif rng.random() < self.epsilon(episode):
            while values[action := rng.choice(self._actions)] == ILLEGAL:
                pass
            return action
        top = max(values)
        if values.count(top) == 1:
            return values.index(top)
        return rng.choice([action for action in self._actions if values[action] == top])

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        settings, values = self._settings, self._q[state]
        target = reward if terminated else reward + settings.gamma * max(self._q[next_state])
        self._visits[state][action] += 1
        visits = self._visits[state][action]
        match settings.rule:
            case "deterministic":
                values[action] = target
                return
            case "stochastic":
                alpha = 1 / (1 + visits)
            case "fixed":
                alpha = settings.alpha
            case "rescaled":  # the stochastic rule with visits scaled down (Wainwright 2019)
                alpha = 1 / (1 + settings.visit_scale * (visits - 1))
        values[action] += alpha * (target - values[action])
