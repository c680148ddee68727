"""Decides when to evaluate, and holds evaluation to its share of the compute."""

import math
import time
from collections.abc import Callable

from actors.evaluation import Cancelled
from qfleet.config.schema import Common
from qfleet.training.progress import ProgressTracker

_NEAR = 0.85  # of the way from the first scores to the target


class EvalScheduler:
    """Costs are processor seconds, or without `cores` steps, which a seed repeats."""

    def __init__(self, settings: Common, tally: ProgressTracker, cores: int | None = None) -> None:
        self._settings, self._tally, self._cores = settings, tally, cores
        self._began, self._started = time.monotonic(), time.process_time()
        self._spent = 0.0
        self._step_cost = 0.0 if cores else 1.0
        self._patience = 2  # times the length of a training episode

    def due(self, last_steps: int) -> bool:
        period = self._settings.eval.period
        # An early look is spared where the share may be needed to confirm a target.
        early = not last_steps and self._settings.target_return is None
        gap = period / 10 if self._is_near() else period / 5 if early else period
        needed = 0 if self._is_near(1) else self._estimate()
        return self._tally.steps - last_steps >= gap and self._credit() > needed

    def begin(self, stopping: Callable[[], bool]) -> Cancelled:
        """Returns what an evaluation asks between steps, to learn whether to give up.

        It waits there while it is over its share. Once training episodes meet the target, it will
        likely end the run, and may overdraw. Near the target, it aborts an episode that drags on,
        such as an endless rally, since a newer policy is the better bet; the next is twice as
        patient, so that one will finish.
        """
        self._started = time.process_time()
        if not self._cores:
            return lambda _: stopping()
        may_overdraw = self._is_near(1)
        too_long = self._patience * self._tally.length if self._is_near() else math.inf

        def cancelled(length: int) -> bool:
            if length > too_long:
                self._patience *= 2
                return True
            while not (may_overdraw or stopping()) and self._cost() > self._credit():
                time.sleep(0.1)
            return stopping()

        return cancelled

    def end(self, steps: int | None) -> None:
        """`steps` is how many the evaluation played, if it finished."""
        cost = self._cost() if self._cores else steps or 0
        self._spent += cost
        if steps:
            self._step_cost = cost / steps

    def _cost(self) -> float:
        return time.process_time() - self._started

    def _credit(self) -> float:
        total = (time.monotonic() - self._began) * self._cores if self._cores else self._tally.steps
        return self._settings.eval.share * total - self._spent

    def _estimate(self) -> float:
        return self._settings.eval.episodes * self._tally.length * self._step_cost

    def _is_near(self, share: float = _NEAR) -> bool:
        target, first, score = (
            self._settings.target_return,
            self._tally.first_score,
            self._tally.score,
        )
        if target is None or first is None or score is None:
            return False
        return score >= min(first + share * (target - first), target)
