"""Turns training episodes into the rows of a curve. Those depend on the steps, never on a clock."""

import statistics
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from replay.chunk import Episode

_LAST = 100


def grid_step(step: int) -> int:
    """Rounded up to three significant digits."""
    spacing = 10 ** max(len(str(step)) - 3, 0)
    return -(-step // spacing) * spacing


class ReturnCurve:
    def __init__(self) -> None:
        self._waiting: deque[Episode] = deque()  # for their point of the grid
        self._returns: deque[float] = deque(maxlen=_LAST)
        self._count = 0

    def add(self, episodes: Iterable[Episode]) -> None:
        self._waiting.extend(episodes)

    def points(
        self, steps: int, is_last: bool
    ) -> Iterator[tuple[int, list[Episode], dict[str, float]]]:
        """Those that `steps` has passed, each with its episodes. The last may be off the grid."""
        waiting = self._waiting
        while waiting and ((step := grid_step(waiting[0].end)) <= steps or is_last):
            episodes = []
            while waiting and waiting[0].end <= step:
                episodes.append(waiting.popleft())
            yield min(step, steps), episodes, self._row(episodes)

    def _row(self, episodes: list[Episode]) -> dict[str, float]:
        self._returns.extend(each.episode_return for each in episodes)
        self._count += len(episodes)
        infos = defaultdict(list)
        for episode in episodes:
            for key, value in episode.info:
                infos[f"info/{key}"].append(value)
        return {
            "charts/episodic_return": statistics.fmean(each.episode_return for each in episodes),
            "charts/episodic_length": statistics.fmean(each.length for each in episodes),
            "charts/return_last_100": statistics.fmean(self._returns),
            "charts/episodes": self._count,
        } | {tag: statistics.fmean(values) for tag, values in infos.items()}

    def state(self) -> dict[str, Any]:
        return {"waiting": list(self._waiting), "returns": list(self._returns)}

    def restore(self, state: dict[str, Any], episodes: int) -> None:
        """`episodes` counts those that wait too."""
        self._waiting = deque(Episode(*each) for each in state["waiting"])
        self._returns = deque(state["returns"], _LAST)
        self._count = episodes - len(self._waiting)
