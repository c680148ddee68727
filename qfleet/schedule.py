"""Decides when to evaluate, and holds evaluation to its share of the compute."""

import time
from collections.abc import Callable

from qfleet.settings import Common
from qfleet.tally import Tally

_NEAR = 0.85  # of the way from the first scores to the target


class Schedule:
    """Costs are processor seconds, or without `cores` steps, which a seed repeats."""

    def __init__(self, settings: Common, tally: Tally, cores: int | None = None) -> None:
        self._settings, self._tally, self._cores = settings, tally, cores
        self._began, self._started = time.monotonic(), time.process_time()
        self._spent = 0.0
        self._step_cost = 0.0 if cores else 1.0

    def due(self, last_steps: int) -> bool:
        period = self._settings.eval.period
        # An early look is spared where the share may be needed to confirm a target.
        early = not last_steps and self._settings.target_return is None
        gap = period / 10 if self._is_near() else period / 5 if early else period
        needed = 0 if self._is_near(1) else self._estimate()
        return self._tally.steps - last_steps >= gap and self._credit() > needed

    def begin(self, stopping: Callable[[], bool]) -> Callable[[], bool]:
        """Returns what an evaluation asks between steps, to learn whether to give up.

        It waits there while it is over its share. Near the target, one that drags on far beyond
        its estimate gives up instead, since a newer policy is the better bet by then.
        Once training games meet the target, it will likely end the run, and may overdraw.
        """
        self._started = time.process_time()
        if self._is_near(1):
            return stopping
        patience = 2 * self._estimate() if self._is_near() else 0

        def cancelled() -> bool:
            while self._cores and (cost := time.process_time() - self._started) > self._credit():
                if stopping() or 0 < patience < cost:
                    return True
                time.sleep(0.1)
            return stopping()

        return cancelled

    def end(self, steps: int | None) -> None:
        """`steps` is how many the evaluation played, if it finished."""
        cost = time.process_time() - self._started if self._cores else steps or 0
        self._spent += cost
        if steps:
            self._step_cost = cost / steps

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
