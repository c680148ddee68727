"""Plays whole episodes with a fixed policy."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from actors.envs.spec import EnvSpec
from actors.envs.vector import Envs, draw_seed, make_envs
from actors.exploration import epsilon_greedy

# Asked between steps, with the length of the longest episode that is still going.
Cancelled = Callable[[int], bool]

_TABLES = {"atari": 10, "other": 50}  # episodes played side by side; an emulator is slow to build


@dataclass(frozen=True)
class Score:
    returns: list[float]
    steps: int
    capped: int  # episodes that the step limit ended
    protocol: str

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def standard_error(self) -> float:
        episodes = len(self.returns)
        return statistics.stdev(self.returns) / math.sqrt(episodes) if episodes > 1 else 0.0


class EvalRunner:
    """Every episode that starts is played to its end, so short episodes are not favoured.

    Each episode has its own environment: one that is over costs nothing while others go on, and
    the emulators run on as many cores as there are.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._tables: list[Envs] = []

    def play(
        self,
        q_function: Callable[[np.ndarray], np.ndarray],
        episodes: int,
        seed: int,
        cancelled: Cancelled = lambda _: False,
    ) -> Score | None:
        """The same seed deals the same episodes. None if `cancelled` said so before the end."""
        width = min(episodes, _TABLES.get(self._spec.kind, _TABLES["other"]))
        while len(self._tables) < width and not cancelled(0):
            self._tables.append(make_envs(self._spec, 1))
        rng = np.random.default_rng(seed)
        returns: list[float] = []
        dealt_at: list[int] = []  # the turn on which each episode began
        turn = steps = capped = 0
        playing: dict[Envs, tuple[int, np.ndarray]] = {}  # each table's episode and what it shows

        def deal(table: Envs) -> None:
            playing[table] = len(returns), table.reset(draw_seed(seed, len(returns)))
            returns.append(0.0)
            dealt_at.append(turn)

        for table in self._tables[:width]:
            deal(table)
        while playing and not cancelled(
            turn - dealt_at[min(episode for episode, _ in playing.values())]
        ):
            q_values = q_function(np.concatenate([obs for _, obs in playing.values()]))
            actions = epsilon_greedy(q_values, self._spec.eval_epsilon, rng)
            for table, action in zip(playing, actions[:, None], strict=True):
                table.send(action)
            turn, steps = turn + 1, steps + len(playing)
            for table, (episode, _) in list(playing.items()):
                step = table.receive()
                returns[episode] += step.reward.item()
                playing[table] = episode, step.obs
                if step.terminated[0] or step.truncated[0]:
                    capped += not step.terminated[0]
                    del playing[table]
                    if len(returns) < episodes:
                        deal(table)
        if playing or len(returns) < episodes:
            return None
        return Score(returns, steps, capped, self._spec.protocol)

    def close(self) -> None:
        while self._tables:
            self._tables.pop().close()
