"""Plays evaluation episodes, keeps the best policy, and says when the target is reached."""

import contextlib
import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from actors.envs.solver import Solver
from actors.envs.spec import EnvSpec
from actors.envs.vector import draw_seed
from actors.evaluation import Cancelled, EvalRunner, Score
from learner.hardware import using_threads
from qfleet.config.schema import Common
from qfleet.errors import QfleetError
from qfleet.policy import Policy
from qfleet.results import Evaluation
from qfleet.storage.run_dir import RunDir

_PICKING, _FINAL = 1, 2  # streams of episodes; `qfleet eval` has a third


@dataclass(frozen=True)
class Verdict:
    policy: Policy
    score: Score
    exact: dict[str, float]
    is_best: bool


def _one_thread(policy: Policy) -> contextlib.AbstractContextManager[None]:
    """The other cores are for training. A table needs no torch at all."""
    return contextlib.nullcontext() if policy.network.is_table else using_threads(1)


class Evaluator:
    def __init__(
        self, settings: Common, env: EnvSpec, gamma: float, run: RunDir, encoder: Any = None
    ) -> None:
        self._settings, self._run = settings, run
        self._arena = EvalRunner(env)
        self.solver = Solver.of(env, gamma, settings.lake.hole_penalty)
        self.reached = False
        self.last_steps = 0
        self._top = -math.inf  # the highest mean so far
        self.best: Policy | None = None
        if run.best.exists():
            try:
                self.best = Policy.read(run.best, encoder)
            except QfleetError:
                return  # the next evaluation replaces it
            self._top = -math.inf if self.best.score is None else self.best.score

    def assess(self, policy: Policy, cancelled: Cancelled) -> Verdict | None:
        """Play fresh episodes, and keep the policy if it is the best."""
        self.last_steps = policy.steps
        score = self._play(policy, _PICKING, cancelled)
        if score is None:
            return None
        target = self._settings.target_return
        reached = target is not None and score.mean - score.standard_error >= target
        # The highest of many noisy means is partly luck, so a tie goes to the longer trained.
        is_best = reached or score.mean + score.standard_error >= self._top
        if is_best:
            self.keep(dataclasses.replace(policy, score=score.mean))
        self._top, self.reached = max(self._top, score.mean), reached
        return Verdict(policy, score, self.measure(policy), is_best)

    def consider(self, policy: Policy, training_score: float | None) -> None:
        """With no time for an evaluation, training episodes can show that the best is outdated."""
        if training_score is not None and training_score > self._top:
            self.keep(dataclasses.replace(policy, score=training_score))

    def keep(self, policy: Policy) -> None:
        policy.save(self._run.best)
        self.best = policy

    def final(self, cancelled: Cancelled) -> Evaluation | None:
        """The best policy's score on episodes that had no part in picking it."""
        score = self._play(self.best, _FINAL, cancelled) if self.best else None
        return Evaluation.of(score) if score else None

    def measure(self, policy: Policy) -> dict[str, float]:
        if self.solver is None:
            return {}
        with _one_thread(policy):
            return self.solver.measure(policy.q_function)

    def close(self) -> None:
        self._arena.close()

    def _play(self, policy: Policy, stream: int, cancelled: Cancelled) -> Score | None:
        seed = draw_seed(self._settings.seed, stream, policy.steps)
        episodes = self._settings.eval.episodes
        with _one_thread(policy):
            return self._arena.play(policy.q_function, episodes, seed, cancelled)
