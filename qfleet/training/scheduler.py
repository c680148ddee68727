"""Decides when to evaluate, and holds evaluation to its share of the compute."""

import math
import time
from typing import Literal

from qfleet.backends.eval_worker import EvalShift
from qfleet.config.schema import Common
from qfleet.errors import Cancelled
from qfleet.training.evaluator import PROBE_SHARE
from qfleet.training.progress import ProgressTracker

Kind = Literal["challenge", "probe", "confirmation"]

_NEAR = 0.85  # of the way from the first returns to the target
_NEAR_FOR_PROBES = 0.7  # long episodes end late, so their returns lag behind the policy
_PROBES_A_PERIOD = 25


class EvalScheduler:
    """Costs are processor seconds, or without `cores` training steps, which a seed repeats."""

    def __init__(
        self,
        settings: Common,
        tracker: ProgressTracker,
        evaluated: int,
        cores: int | None,
        eval_cost: float = 1.0,
    ) -> None:
        """`evaluated` is the step of the last evaluation. A step of one costs `eval_cost`."""
        self._eval_cost = eval_cost
        self._settings, self._tracker, self._cores = settings, tracker, cores
        self._last, self._began = evaluated, time.monotonic()
        self._spent, self._steps, self._probed = 0.0, 0, evaluated
        self._probes = settings.eval.seconds is None and not settings.eval.fixed
        self._patience = 2  # times the length of a training episode
        self._may_overdraw, self._too_long = False, math.inf

    def due(self) -> bool:
        period = self._settings.eval.period
        if self._settings.eval.fixed:  # the backend's pauses say when
            return False
        # An early look is spared where the share may be needed to confirm a target.
        early = not self._last and self._settings.target_return is None
        near = self._is_near() and not self._probes
        gap = period / 10 if near else period / 5 if early else period
        if self._tracker.progress.steps - self._last < gap:
            return False
        return self._credit() > (0 if near and self._is_near(1) else self._estimate())

    def probe_due(self) -> bool:
        """Near a target, probes take the place of evaluations that nothing bounds in time. They
        give way to one that is a whole period late."""
        steps, period = self._tracker.progress.steps, self._settings.eval.period
        if not (self._probes and self._is_near(_NEAR_FOR_PROBES)):
            return False
        if steps - self._probed < period / _PROBES_A_PERIOD or steps - self._last >= 2 * period:
            return False
        return self._credit() > (0 if self._is_near(1) else PROBE_SHARE * self._estimate())

    def begin(self, kind: Kind = "challenge") -> None:
        """An evaluation that will likely end the run may overdraw, which the next pays back."""
        self._probed, fixed = self._tracker.progress.steps, self._settings.eval.fixed
        if kind == "challenge":
            self._last = self._probed
        self._may_overdraw = kind != "challenge" or fixed or self._is_near(1)
        near = self._cores and (kind == "probe" or self._is_near()) and not fixed
        self._too_long = self._patience * self._tracker.mean_length if near else math.inf

    def charge(self, shift: EvalShift) -> None:
        """Near the target, an evaluation is aborted if an episode lasts twice the mean training
        episode, as an endless rally does: a newer policy is the better bet. That limit doubles
        each time, so that one will finish."""
        self._spent += shift.cpu_seconds if self._cores else shift.steps * self._eval_cost
        self._steps += shift.steps
        if shift.longest > self._too_long:
            self._patience *= 2
            raise Cancelled

    def must_wait(self) -> bool:
        return bool(self._cores) and not self._may_overdraw and self._credit() < 0

    def _credit(self) -> float:
        steps = self._tracker.progress.steps
        total = (time.monotonic() - self._began) * self._cores if self._cores else steps
        return self._settings.eval.share * total - self._spent

    def _estimate(self) -> float:
        step_cost = self._spent / max(self._steps, 1) if self._cores else self._eval_cost
        return self._settings.eval.episodes * self._tracker.mean_length * step_cost

    def _is_near(self, share: float = _NEAR) -> bool:
        target, first = self._settings.target_return, self._tracker.first_return
        if target is None or first is None or (now := self._tracker.mean_return) is None:
            return False
        return now >= min(first + share * (target - first), target)
