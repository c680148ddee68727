"""The evaluator role's work: all that runs an environment to measure or to show a policy."""

import time
from functools import cached_property
from typing import NamedTuple

from actors.envs.rewards import RewardTransform
from actors.envs.solver import Solver
from actors.envs.spec import EnvSpec
from actors.evaluation import EvalEpisode, EvalRunner
from learner.hardware import using_threads
from qfleet.policy import Policy
from qfleet.tools import previews

_SHIFT_EPISODES = 50  # a shift ends once it has these, so that a crash loses few


class EvalShift(NamedTuple):
    """What a short spell of evaluation came to."""

    episodes: list[EvalEpisode]
    steps: int
    longest: int  # the length of the longest episode that is still going
    cpu_seconds: float


class EvalWorker:
    def __init__(self, env: EnvSpec, gamma: float, hole_penalty: float) -> None:
        self._env, self._gamma, self._hole_penalty = env, gamma, hole_penalty
        self._runner = EvalRunner(env)

    @cached_property
    def solver(self) -> Solver | None:
        return Solver.of(self._env, self._gamma, RewardTransform(hole_penalty=self._hole_penalty))

    def prepare(self, episodes: int) -> None:
        """Import torch, and build the environments."""
        with using_threads(1):
            self._runner.prepare(episodes)

    def begin(self, policy: Policy, seed: int, numbers: list[int], share: float) -> None:
        self._policy = policy
        self._runner.begin(policy.q_function, numbers, seed, share, policy.env.step_limit)

    def work(self, seconds: float) -> EvalShift:
        runner, episodes = self._runner, list[EvalEpisode]()
        end, cpu, steps = time.monotonic() + seconds, time.process_time(), runner.steps
        with self._policy.on_one_thread():
            while not runner.done and len(episodes) < _SHIFT_EPISODES and time.monotonic() < end:
                episodes += runner.step()
        return EvalShift(episodes, runner.steps - steps, runner.longest, time.process_time() - cpu)

    def exact(self, policy: Policy) -> dict[str, float]:
        """Empty unless the environment exposes its transitions."""
        if policy.needs_mask:  # which the transitions do not hold
            return {}
        with policy.on_one_thread():
            return self.solver.measure(policy.q_function) if self.solver else {}

    def value_map(self, policy: Policy) -> previews.Preview | None:
        return (
            previews.value_map(policy, self.solver)
            if self.solver and not policy.needs_mask
            else None
        )

    def clip(self, policy: Policy) -> previews.Preview | None:
        with policy.on_one_thread():
            return previews.clip(policy)

    def close(self) -> None:
        self._runner.close()
        if solver := vars(self).get("solver"):
            solver.close()
