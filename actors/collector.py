"""The actor role: plays a batch of environments and cuts the steps into chunks."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from actors.envs.batch import Step
from actors.envs.rewards import RewardTransform
from actors.envs.spec import EnvError, EnvSpec
from actors.envs.vector import draw_seed, make_envs
from actors.episodes import EpisodeCounter
from actors.exploration import Explorer, epsilon, temperature
from actors.settings import ActorSettings
from learner.hardware import use_threads
from learner.spec import NetworkSpec, Weights
from replay.chunk import Chunk
from replay.writer import ChunkWriter, WriterConfig

if TYPE_CHECKING:
    from learner.inference import Inference


@dataclass
class ActorStats:
    """What an actor did since it was last asked."""

    rewarded: bool = False
    epsilon: float = 1.0
    version: int = 0  # of its weights
    waited: float = 0.0  # share of its time
    cores: float = 0.0  # that it kept busy


@dataclass(frozen=True)
class CollectorPlan:
    env: EnvSpec
    settings: ActorSettings
    network: NetworkSpec
    writer: WriterConfig
    reward_transform: RewardTransform
    seed: int
    threads: int = 1  # that emulate

    def start(self, index: int, actors: int, steps: int) -> "Collector":
        return Collector(self, index, actors, steps)


class Collector:
    def __init__(self, plan: CollectorPlan, index: int, actors: int, steps: int = 0) -> None:
        """`steps` is the run's count so far: a collector that starts later plays new episodes."""
        self._plan, self._rank = plan, (index, actors)
        seed = draw_seed(plan.seed, index, steps)
        self._rng = np.random.default_rng([seed, 1])  # apart from the environments' streams
        self._envs = make_envs(plan.env, plan.settings.envs, plan.threads)
        self._obs = self._envs.reset(seed)
        self._explorer = Explorer(plan.settings, self._envs.spaces.actions, self._rng)
        obs_spec, writer = self._envs.spaces.obs_spec, plan.writer.shared_by(actors)
        self._writer = ChunkWriter(obs_spec, writer, self._obs[:, -1])
        self._episodes = EpisodeCounter(plan.settings.envs, plan.env.info_keys)
        self._stats = ActorStats(epsilon=epsilon(plan.settings, steps, index, actors))
        self._encoding, self.version = plan.env.encoding, 0
        self._unit = 0.0  # of the Q-values; 0 until they tell actions apart

    @cached_property
    def _inference(self) -> "Inference":
        """Built when the first weights come: the warm-up need not wait for torch's import."""
        from learner.inference import Inference

        return Inference(self._plan.network)

    def prepare(self) -> None:
        """Import torch now, and keep it to one thread."""
        use_threads(1)

    def load(self, weights: Weights, version: int) -> None:
        self._inference.load(weights)
        self.version, self._unit = version, self._inference.unit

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
        q_values = self._inference(self._obs, self._rng) if self._unit else None
        legal = self._encoding.legal(self._obs) if self._encoding else None
        actions = self._explorer.choose(
            q_values, self._stats.epsilon, temperature(settings, steps), legal
        )
        if settings.priorities and q_values is not None:
            self._writer.add_values(q_values, actions, self._unit)

        self._envs.send(actions)
        step = self._envs.receive()
        self._check(step)
        self._obs, ended = step.obs, step.terminated | step.truncated
        self._episodes.add(step.reward, ended, step.info)
        self._stats.rewarded |= bool(step.reward.any())

        reward = self._plan.reward_transform(step.reward, step.terminated)
        terminal = step.terminated | (step.life_lost & settings.life_ends_target)
        chunk = self._writer.add(actions, reward, terminal, ended, step.obs[:, -1])
        return chunk and dataclasses.replace(chunk, episodes=self._episodes.take(len(chunk)))

    def _check(self, step: Step) -> None:
        obs = self._encoding.floats_of(step.obs[:, -1]) if self._encoding else step.obs
        for what, values in (("a reward", step.reward), ("an observation", obs)):
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise EnvError(f"{self._plan.env.name} gave {what} that is not finite")
