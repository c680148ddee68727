"""Learns a table from one environment, in this process, without Ray or torch."""

import math
from concurrent.futures import Future
from typing import Any

import numpy as np

from actors.envs.faults import as_env_error
from actors.envs.gymenv import GymEnv
from actors.envs.rewards import RewardTransform
from actors.envs.solver import Solver
from actors.envs.spec import EnvError
from actors.envs.vector import draw_seed
from learner.spec import Weights, table_weights
from learner.tabular import Table
from qfleet.backends.protocol import Heartbeat, run_now
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import TabularRun
from qfleet.results import Progress
from qfleet.storage.checkpoints import Snapshot
from replay.budget import next_pause
from replay.chunk import Episode

_ROW_EPISODES = 100  # at least, as in the textbook's plots
_MOST_ROWS = 200  # of a budget of episodes
_HEARTBEAT_SECONDS = 5  # at most


class TabularBackend:
    log_seconds = 0.0  # each heartbeat is a row

    def __init__(
        self, config: ResolvedConfig[TabularRun], start: Snapshot | None, solver: Solver | None
    ) -> None:
        settings, spaces = config.settings, config.spaces
        self._config, self._solver = config, solver
        self._table = Table(settings.tabular, spaces.states or 0, spaces.actions, settings.seed)
        self._masked = bool(spaces.encoding and spaces.encoding.mask)
        self._heartbeat_steps = config.env.steps_in(_HEARTBEAT_SECONDS)
        self._steps = self._episodes = 0
        if start:
            self._table.restore(start.learner)
            self._steps, self._episodes = start.progress.steps, start.episodes
        self.resume()
        self._row_episodes = max(_ROW_EPISODES, (settings.episodes or 0) // _MOST_ROWS)
        self._as_env_error = as_env_error(f"{config.env.name} raised")
        with self._as_env_error:
            self._env = GymEnv(config.env)
            self._env.reset(draw_seed(settings.seed, self._steps))
        self._state: int | None = None  # None between episodes
        self._return, self._length = 0.0, 0

    def describe(self) -> dict[str, str]:
        spaces, settings = self._config.spaces, self._config.settings.tabular
        method = f"{settings.rule} rule, {settings.explore} exploration"
        return {"Table": f"{spaces.states:,} by {spaces.actions}, {method}"}

    def advance(self) -> Heartbeat:
        budget = self._config.settings.budget
        row_end = (self._episodes // self._row_episodes + 1) * self._row_episodes
        with self._as_env_error:
            episodes = self._learn(
                min(self._steps + self._heartbeat_steps, budget.steps, self._pause),
                min(row_end, budget.episodes),
            )
        rewarded = bool(self._return) or any(episode.episode_return for episode in episodes)
        progress = Progress(self._steps, self._steps, self._steps, self._episodes)
        finished = budget.is_spent(self._steps, self._episodes)
        paused_at = self._steps if self._steps == self._pause else None
        return Heartbeat(progress, episodes, rewarded, finished, paused_at=paused_at)

    def _learn(self, until_steps: float, until_episodes: float) -> list[Episode]:
        env, table, ended = self._env, self._table, []
        transform = RewardTransform(hole_penalty=self._config.settings.lake.hole_penalty)
        while self._steps < until_steps and self._episodes < until_episodes:
            state = self._enter(env.reset()) if self._state is None else self._state
            action = table.choose(state, self._episodes)
            obs, reward, terminated, truncated = env.step(action)
            if not math.isfinite(reward):
                raise EnvError(f"{self._config.env.name} gave a reward that is not finite")
            self._state = self._enter(obs)
            table.update(state, action, transform(reward, terminated), self._state, terminated)
            self._steps += 1
            self._return += reward
            self._length += 1
            if terminated or truncated:
                ended.append(Episode(self._return, self._length, self._steps))
                self._episodes += 1
                self._state, self._return, self._length = None, 0.0, 0
        return ended

    def _enter(self, obs: Any) -> int:
        state = self._env.state(obs)
        if self._masked and (legal := self._env.legal(obs)) is not None:
            self._table.forbid(state, np.flatnonzero(~legal).tolist())
        return state

    def metrics(self) -> dict[str, float]:
        values = {}
        if self._config.settings.tabular.explore == "epsilon":
            values["charts/epsilon"] = self._table.epsilon(self._episodes)
        if self._solver:
            values["exact/q_error"] = self._solver.q_error(self._table.q_values)
        return values

    def bottleneck(self) -> str:
        return ""

    def weights(self) -> Future[Weights]:
        return run_now(table_weights, self._table.q_values)

    def resume(self) -> None:
        self._pause = next_pause(self._steps, self._config.settings.eval.pause_period)

    def snapshot(self, since: int) -> Future[Snapshot]:
        return run_now(Snapshot, self._table.state(), None, self._episodes)

    def close(self) -> None:
        self._env.env.close()
