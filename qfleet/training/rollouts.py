"""Has the evaluator role play episodes, and carries on when it crashes or hangs."""

import time
from collections.abc import Callable
from operator import methodcaller
from typing import Any

from actors.envs.spec import DEFAULT_STEP_LIMIT
from actors.evaluation import EvalEpisode
from qfleet.backends.eval_worker import EvalShift
from qfleet.backends.protocol import MOST_DEATHS, EvalHost, EvaluatorLost
from qfleet.errors import Cancelled
from qfleet.monitoring.display import Display, clock
from qfleet.policy import Policy
from qfleet.tools.previews import Preview
from qfleet.training.scheduler import EvalScheduler

_SHIFT = 0.2  # seconds of work in one call
_NOTICED = 3  # seconds, after which a user wants to know what the wait is for


class Rollouts:
    """Any call raises Cancelled soon after `cancelled` says so."""

    def __init__(
        self,
        host: EvalHost,
        display: Display,
        cancelled: Callable[[], bool],
        scheduler: EvalScheduler | None = None,
        shows_progress: bool = True,
    ) -> None:
        self._host, self._display, self._shows_progress = host, display, shows_progress
        self._cancelled, self._scheduler = cancelled, scheduler

    def play(self, policy: Policy, seed: int, numbers: range) -> list[EvalEpisode]:
        """A new evaluator replays the episodes that were cut off, so short ones are not favoured.

        After each loss without a new episode it plays fewer at once, so that some can end.
        """
        played: dict[int, EvalEpisode] = {}
        deaths, started = 0, time.monotonic()
        while missing := [number for number in numbers if number not in played]:
            try:
                self._call("begin", policy, seed, missing, 1 / 4**deaths)
                while len(played) < len(numbers):
                    shift = self._work()
                    played |= {episode.number: episode for episode in shift.episodes}
                    seconds = time.monotonic() - started
                    if self._shows_progress and seconds > _NOTICED and len(played) < len(numbers):
                        self._display.waiting(
                            f"Evaluating for {clock(seconds)}: {len(played):,} of {len(numbers):,} "
                            f"episodes are over, and the longest is at step {shift.longest:,} of "
                            f"at most {policy.env.step_limit or DEFAULT_STEP_LIMIT:,}."
                        )
            except EvaluatorLost as lost:
                deaths = deaths + 1 if len(numbers) - len(played) == len(missing) else 0
                if deaths == MOST_DEATHS:
                    raise EvaluatorLost(f"{lost}, {deaths} times in a row") from lost
                self._display.say(f"{str(lost).capitalize()}; a new one takes its place.")
        return sorted(played.values())

    def exact(self, policy: Policy) -> dict[str, float]:
        with self._display.extra("exact figures"):
            return self._call("exact", policy)
        return {}

    def previews(self, policy: Policy) -> list[Preview]:
        drawn = []
        for kind in ("value_map", "clip"):
            with self._display.extra("preview in TensorBoard"):
                drawn.append(self._call(kind, policy))
        return [preview for preview in drawn if preview]

    def _work(self) -> EvalShift:
        while self._scheduler and self._scheduler.must_wait() and not self._cancelled():
            time.sleep(0.05)
        shift: EvalShift = self._call("work", _SHIFT)
        if self._scheduler:
            self._scheduler.charge(shift)
        return shift

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._cancelled():
            raise Cancelled
        return self._host.call(methodcaller(method, *arguments), self._cancelled)
