"""Plays whole episodes with a fixed policy."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from actors.envs.batch import Envs
from actors.envs.spec import EnvSpec
from actors.envs.vector import draw_seed, make_envs
from actors.exploration import epsilon_greedy
from learner.spec import QFunction

_MOST_HEAVY, _MOST_ENVS = 10, 50  # side by side; an emulator or a process is slow to build
_FEWEST = 10
_MOST_BATCH_BYTES = 4_000_000


class EvalEpisode(NamedTuple):
    number: int
    episode_return: float
    length: int
    capped: bool  # whether the step limit ended it


def play_within(
    play: Callable[[range], list[EvalEpisode]], most: int, steps: int
) -> list[EvalEpisode]:
    """Ten episodes, and of the rest as many as their lengths suggest will fit in `steps`."""
    episodes = play(range(min(_FEWEST, most)))
    fitting = steps * len(episodes) // sum(episode.length for episode in episodes)
    return episodes + play(range(len(episodes), min(most, fitting)))


@dataclass
class _Playing:
    number: int
    obs: np.ndarray
    episode_return: float = 0.0
    length: int = 0


class EvalRunner:
    """Every episode that starts is played to its end, so short episodes are not favoured.

    Each episode has its own environment: one that is over costs nothing while others go on, and
    the emulators run on as many cores as there are.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._most = _MOST_HEAVY if spec.kind == "atari" or spec.isolated else _MOST_ENVS
        self.steps = 0  # played so far
        self._envs: list[Envs] = []
        self._waiting: deque[int] = deque()
        self._playing: dict[Envs, _Playing] = {}

    def prepare(self, episodes: int) -> None:
        self._width = min(episodes, self._most)
        while self._build_one():
            pass

    def begin(
        self,
        q_function: QFunction,
        numbers: Iterable[int],
        seed: int,
        share: float = 1.0,
        step_limit: int | None = None,
    ) -> None:
        """`seed` and an episode's number give its start. `share` narrows the batch, and
        `step_limit` may be lower than the environment's."""
        self._step_limit, spec = step_limit, self._spec
        # Atari's limit counts no-ops too. Another environment may truncate for reasons of its own.
        self._capped_from = 0 if spec.kind == "atari" else step_limit or spec.step_limit or 0
        self._q_function, self._seed, self._rng = q_function, seed, np.random.default_rng(seed)
        self._waiting, self._playing = deque(numbers), {}
        self._width = min(len(self._waiting), max(int(self._most * share), 1))

    @property
    def done(self) -> bool:
        return not (self._waiting or self._playing)

    @property
    def longest(self) -> int:
        """The length of the longest episode that is still going."""
        return max((playing.length for playing in self._playing.values()), default=0)

    def step(self) -> list[EvalEpisode]:
        """Build one environment, or step them all. Returns the episodes that ended."""
        if self._build_one():
            return []
        if not self._playing:
            for env in self._envs[: self._width]:
                self._start_episode(env)

        q_values = self._q_function(np.concatenate([each.obs for each in self._playing.values()]))
        actions = epsilon_greedy(q_values, self._spec.eval_epsilon, self._rng)
        for env, action in zip(self._playing, actions[:, None], strict=True):
            env.send(action)
        ended, self.steps = [], self.steps + len(actions)
        for env, playing in list(self._playing.items()):
            step = env.receive()
            playing.obs = step.obs
            playing.episode_return += step.reward.item()
            playing.length += 1
            if step.terminated[0] or step.truncated[0] or playing.length == self._step_limit:
                capped = not step.terminated[0] and playing.length >= self._capped_from
                ended.append(
                    EvalEpisode(playing.number, playing.episode_return, playing.length, capped)
                )
                del self._playing[env]
                if self._waiting:
                    self._start_episode(env)
        return ended

    def play(self, q_function: QFunction, numbers: range, seed: int) -> list[EvalEpisode]:
        self.begin(q_function, numbers, seed)
        ended = []
        while not self.done:
            ended += self.step()
        return sorted(ended)

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()

    def _build_one(self) -> bool:
        """Unless there are enough."""
        if self._envs:
            fitting = _MOST_BATCH_BYTES // self._envs[0].spaces.obs_spec.frame_bytes
            self._width = min(self._width, max(fitting, 1))
        if lacking := len(self._envs) < self._width:
            self._envs.append(make_envs(self._spec, 1))
        return lacking

    def _start_episode(self, env: Envs) -> None:
        number = self._waiting.popleft()
        self._playing[env] = _Playing(number, env.reset(draw_seed(self._seed, number)))
