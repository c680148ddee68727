"""Decides when to evaluate, keeps the best policy, and says when the target is reached."""

import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from actors.envs import draw_seed
from actors.evaluation import Arena, Score
from actors.solver import Solver
from actors.spec import EnvSpec
from qfleet.errors import QfleetError
from qfleet.policy import Policy
from qfleet.results import Evaluation
from qfleet.rundir import RunDir
from qfleet.settings import Common
from qfleet.tally import Tally

_NEAR = 0.8  # of the way from the first scores to the target
_PICKING, _FINAL = 1, 2  # streams of games; `qfleet eval` has a third


@dataclass(frozen=True)
class Verdict:
    policy: Policy
    score: Score
    exact: dict[str, float]
    is_best: bool


class Judge:
    def __init__(
        self, settings: Common, env: EnvSpec, gamma: float, run: RunDir, encoder: Any = None
    ) -> None:
        self._settings, self._run = settings, run
        self._arena = Arena(env)
        self.solver = Solver.of(env, gamma, settings.lake.hole_penalty)
        self.reached = False
        self.last_steps = 0
        self._top = -math.inf  # the highest mean so far
        self._seconds: list[float] = []  # of processor time, for each evaluation of this launch
        self._steps: list[int] = []
        self.best: Policy | None = None
        if run.best.exists():
            try:
                self.best = Policy.read(run.best, encoder)
            except QfleetError:
                return  # the next evaluation replaces it
            self._top = -math.inf if self.best.score is None else self.best.score

    def due(self, tally: Tally, core_seconds: float | None) -> bool:
        """Whether another evaluation is wanted, and fits its share of the compute.

        Without `core_seconds` the cost is counted in steps, which a seed repeats.
        """
        settings, since = self._settings.eval, tally.steps - self.last_steps
        period = settings.period if self.last_steps else settings.period / 5  # an early first look
        if since < period and not (since > 0 and self._is_near(tally)):
            return False
        costs, total = (
            (self._steps, tally.steps) if core_seconds is None else (self._seconds, core_seconds)
        )
        return sum(costs) + sum(costs[-1:]) < settings.share * total

    def assess(self, policy: Policy, cancelled: Callable[[], bool]) -> Verdict | None:
        """Play fresh games, and keep the policy if it is the best."""
        started, self.last_steps = time.process_time(), policy.steps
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
        exact = self.measure(policy)
        self._seconds.append(time.process_time() - started)
        self._steps.append(score.steps)
        return Verdict(policy, score, exact, is_best)

    def keep(self, policy: Policy) -> None:
        policy.save(self._run.best)
        self.best = policy

    def final(self, cancelled: Callable[[], bool]) -> Evaluation | None:
        """The best policy's score on games that had no part in picking it."""
        score = self._play(self.best, _FINAL, cancelled) if self.best else None
        return Evaluation.of(score) if score else None

    def measure(self, policy: Policy) -> dict[str, float]:
        return self.solver.measure(policy.q_function) if self.solver else {}

    def state(self) -> dict[str, Any]:
        return {"last_steps": self.last_steps}

    def restore(self, state: dict[str, Any]) -> None:
        self.last_steps = state.get("last_steps", 0)

    def close(self) -> None:
        self._arena.close()

    def _play(self, policy: Policy, stream: int, cancelled: Callable[[], bool]) -> Score | None:
        seed = draw_seed(self._settings.seed, stream, policy.steps)
        return self._arena.play(policy.q_function, self._settings.eval.episodes, seed, cancelled)

    def _is_near(self, tally: Tally) -> bool:
        target, first, score = self._settings.target_return, tally.first_score, tally.score
        if target is None or first is None or score is None:
            return False
        return score >= min(first + _NEAR * (target - first), target)
