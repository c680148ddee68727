"""Exact figures for a policy, in environments that expose their transitions as `P`."""

import dataclasses
from typing import Any, Self, cast

import numpy as np

from actors.envs.exact import Model, Outcome
from actors.envs.gymenv import GymEnv
from actors.envs.rewards import RewardTransform
from actors.envs.spec import STACK, EnvSpec
from learner.spec import ILLEGAL, QFunction

_RESETS = 1000  # to estimate where episodes start, if the environment does not say
_BATCH, _BATCH_FLOATS = 256, 4_000_000


class Solver:
    """It only reports: nothing that it knows reaches the learner or picks a policy."""

    def __init__(
        self, spec: EnvSpec, env: GymEnv, gamma: float, transform: RewardTransform
    ) -> None:
        self._spec, self._env, self._gamma = spec, env, gamma
        self._unwrapped = cast(Any, env.env.unwrapped)
        start = getattr(self._unwrapped, "initial_state_distrib", None)
        if start is None:
            starts = [env.reset(seed) for seed in range(_RESETS)]
            start = np.bincount(starts, minlength=len(self._unwrapped.P)) / _RESETS
        outcomes: list[Any] = [
            (state, action, *outcome)
            for state in range(len(start))
            for action in range(env.spaces.actions)
            for outcome in self._unwrapped.P[state][action]
        ]
        self._model = model = Model.build(start, env.spaces.actions, outcomes)
        self._best = model.value(1.0, horizon=env.step_limit)
        # Q-values are held against the problem that is learned, with its own rewards.
        learned = transform(model.reward, model.terminated)
        self._true_q = dataclasses.replace(model, reward=learned).q_values(gamma)
        self._reachable = model.reachable()

    @classmethod
    def of(cls, spec: EnvSpec, gamma: float, transform: RewardTransform) -> Self | None:
        if spec.kind == "atari" or (spec.pixels and spec.kind != "lake"):
            return None
        if spec.wrappers or spec.isolated or (spec.encoding and spec.encoding.stack > 1):
            return None
        env = GymEnv(spec)
        transitions = getattr(env.env.unwrapped, "P", None)
        is_table = isinstance(transitions, dict | list) and len(transitions) == env.spaces.states
        if is_table and (spec.pixels or env.spaces.one_hot):
            return cls(spec, env, gamma, transform)
        env.env.close()
        return None

    def close(self) -> None:
        self._env.env.close()

    @property
    def grid(self) -> list[str] | None:
        """The rows of a grid whose cells are the states, with FrozenLake's letters and moves."""
        desc = getattr(self._unwrapped, "desc", None)
        if self._spec.pixels or not isinstance(desc, np.ndarray) or desc.size != len(self._true_q):
            return None
        return [row.tobytes().decode() for row in desc]

    def q_values(self, q_function: QFunction) -> np.ndarray:
        """[states, actions], with zeros for the states in which no agent ever acts."""
        q_values, states = np.zeros(self._true_q.shape, np.float32), np.arange(len(self._true_q))
        reachable, size = states[self._reachable], max(_BATCH_FLOATS // len(states), 1)
        for first in range(0, len(reachable), size):
            batch = reachable[first : first + size]
            one_hot = np.zeros((len(batch), *self._env.spaces.shape), np.float32)
            one_hot[np.arange(len(batch)), batch] = 1
            q_values[batch] = q_function(one_hot)
        return q_values

    def q_error(self, q_values: np.ndarray) -> float:
        """The largest difference from the true Q-values, over the states that can be reached."""
        errors = np.abs(q_values - self._true_q.astype(q_values.dtype))
        return float(np.where(q_values > ILLEGAL / 2, errors, 0)[self._reachable].max())

    def measure(self, q_function: QFunction) -> dict[str, float]:
        """The greedy policy's returns beside the best possible, and the largest Q error."""
        figures = {}
        if self._spec.pixels:
            model = self._history_model(q_function)
            policy = np.zeros(len(model.start), np.int64)
        else:
            model, q = self._model, self.q_values(q_function)
            policy = q.argmax(axis=1)
            figures["q_error"] = self.q_error(q)
        returns = model.returns(policy, self._gamma, self._env.step_limit)
        figures |= {
            "discounted_return": returns.discounted,
            "finite_horizon_return": returns.finite_horizon,
            "average_reward": returns.average,
            "best_finite_horizon_return": self._best,
        }
        if self._spec.kind == "lake":  # its only reward is the goal's 1
            figures["success_probability"] = returns.finite_horizon
            figures["best_success_probability"] = self._best
        return figures

    def _history_model(self, q_function: QFunction) -> Model:
        """The chain that a policy on pixels follows: its states are the stacks it can be shown.

        A frame shows a cell and the last move, since the player faces the way it went.
        """
        self._env.reset(0)

        def frame(view: tuple[int, int | None] | None) -> np.ndarray:
            if view is None:
                return np.zeros(self._env.spaces.obs_spec.shape, np.uint8)
            self._unwrapped.s, self._unwrapped.lastaction = view
            return self._env.frame(view[0])

        starts = np.flatnonzero(self._model.start).tolist()
        stacks: list[Any] = [(None,) * (STACK - 1) + ((state, None),) for state in starts]
        numbers = {stack: index for index, stack in enumerate(stacks)}
        outcomes: list[Outcome] = []
        done = 0
        while batch := stacks[done : done + _BATCH]:
            shown = np.array([[frame(view) for view in stack] for stack in batch])
            for stack, action in zip(batch, q_function(shown).argmax(axis=1).tolist(), strict=True):
                for probability, state, reward, over in self._unwrapped.P[stack[-1][0]][action]:
                    after = stack if over else (*stack[1:], (state, action))
                    if numbers.setdefault(after, len(stacks)) == len(stacks):
                        stacks.append(after)
                    outcomes.append((done, 0, probability, numbers[after], reward, over))
                done += 1
        start = np.pad(self._model.start[starts], (0, len(stacks) - len(starts)))
        return Model.build(start, 1, outcomes)
