"""The actor role: plays a batch of environments and cuts the steps into chunks."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from actors.envs.spec import EnvSpec
from actors.envs.vector import Step, draw_seed, make_envs
from actors.exploration import Explorer, epsilon, temperature
from actors.settings import ActorSettings
from learner.spec import NetworkSpec, Weights
from replay.chunk import Chunk
from replay.writer import ChunkWriter, WriterConfig

if TYPE_CHECKING:
    from learner.inference import Inference


class Episode(NamedTuple):
    score: float  # unclipped, over all lives
    length: int


@dataclass
class ActorStats:
    """What an actor did since it was last asked."""

    episodes: list[Episode] = field(default_factory=list)
    rewarded: bool = False
    epsilon: float = 1.0
    version: int = 0  # of its weights
    delivered: bool = False  # whether it completed a chunk
    waited: float = 0.0  # share of its time


@dataclass(frozen=True)
class CollectorPlan:
    env: EnvSpec
    settings: ActorSettings
    network: NetworkSpec
    writer: WriterConfig
    hole_penalty: float
    seed: int
    threads: int = 1  # that emulate


class Collector:
    def __init__(self, plan: CollectorPlan, index: int, actors: int, steps: int = 0) -> None:
        """`steps` is the run's count so far: a collector that starts later plays new episodes."""
        self._plan, self._rank = plan, (index, actors)
        seed = draw_seed(plan.seed, index, steps)
        self._rng = np.random.default_rng([seed, 1])  # apart from the environments' streams
        self._envs = make_envs(plan.env, plan.settings.envs, plan.threads)
        self._obs = self._envs.reset(seed)
        self._explorer = Explorer(plan.settings, self._envs.spaces.actions, self._rng)
        self._writer = ChunkWriter(self._envs.spaces.obs_spec, plan.writer, self._obs[:, -1])
        self._scores = np.zeros(plan.settings.envs)
        self._lengths = np.zeros(plan.settings.envs, np.int64)
        self._stats = ActorStats()
        self.version = 0

    @cached_property
    def _inference(self) -> "Inference":
        """Built when the first weights come: the warm-up need not wait for torch's import."""
        from learner.inference import Inference

        return Inference(self._plan.network)

    def load(self, weights: Weights, version: int) -> None:
        self._inference.load(weights)
        self.version = version

    def stats(self) -> ActorStats:
        stats, self._stats = self._stats, ActorStats(epsilon=self._stats.epsilon)
        stats.version = self.version
        return stats

    def close(self) -> None:
        self._envs.close()

    def step(self, steps: int) -> Chunk | None:
        """Step each environment once, exploring as is due after `steps` of the run."""
        settings = self._plan.settings
        self._stats.epsilon = epsilon(settings, steps, *self._rank)
        q_values = self._inference(self._obs, self._rng) if self.version else None
        actions = self._explorer.choose(q_values, self._stats.epsilon, temperature(settings, steps))
        if settings.priorities and q_values is not None:
            self._writer.add_values(q_values, actions)

        self._envs.send(actions)
        step = self._envs.receive()
        self._check(step)
        self._obs, ended = step.obs, step.terminated | step.truncated
        self._keep_score(step.reward, ended)

        reward = np.sign(step.reward) if settings.clip_rewards else step.reward
        if self._plan.hole_penalty:
            reward = reward - self._plan.hole_penalty * (step.terminated & (step.reward == 0))
        terminal = step.terminated | (step.life_lost & settings.life_ends_target)
        chunk = self._writer.add(actions, reward, terminal, ended, step.obs[:, -1])
        self._stats.delivered |= chunk is not None
        return chunk

    def _keep_score(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        self._stats.rewarded |= bool(rewards.any())
        self._scores += rewards
        self._lengths += 1
        for env in np.flatnonzero(ended):
            self._stats.episodes.append(Episode(float(self._scores[env]), int(self._lengths[env])))
            self._scores[env], self._lengths[env] = 0, -1  # the resetting step is not counted

    def _check(self, step: Step) -> None:
        for what, values in (("a reward", step.reward), ("an observation", step.obs)):
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise FloatingPointError(f"{self._plan.env.name} gave {what} that is not finite")
