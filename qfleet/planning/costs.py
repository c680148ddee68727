"""What each role costs, and so how fast a fleet can go.

The processor's figures are from `benchmarks.parts`, `benchmarks.options` and `benchmarks.accel` on
a Zen 5, and from `benchmarks.learners`. The GPU's, and the cost of more than two threads, are
estimates. They only choose the fleet that a run starts with: `Growth` corrects it from what the run
measures.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from learner.encoding import SIZE
from learner.spec import GRID_FILTERS, NetworkSpec
from qfleet.config.schema import Settings
from replay.batch import most_batches

_US, _MS = 1e-6, 1e-3
_EMULATION = 405 * _US
_MESSAGE = 2 * _MS  # a call between two roles, with the weights that it brings
_UNKNOWN_ENCODER = 1_000_000, 50  # weights and their uses, about impala's
_THREAD_WORTH = 0.7  # of a core, for a learner that has several
_EAGER_UPDATE = 3 * _MS  # to launch its kernels, since several learners use no CUDA graph
_WORTH_A_GPU = 2.5 * _MS  # of an update on one core


class Shares(NamedTuple):
    actors: int
    threads: int  # of each learner
    emulators: int  # threads of each actor
    learners: int = 1


def multiply_adds(network: NetworkSpec) -> int:
    """Of one forward pass."""
    return sum(weights * uses for weights, uses in _layers(network))


def _layers(network: NetworkSpec) -> list[tuple[int, int]]:
    """The number of weights of each, and how often a pass uses them."""
    encoding, (channels, *sides) = network.encoding, network.obs_shape
    encoded, width = [(channels, sides, network.convolutions)], 0
    if encoding:
        stack, width = encoding.stack, encoding.stack * encoding.feature_width
        encoded = [
            (stack * p.channels, [SIZE] * 2, network.convolutions) for p in encoding.pictures
        ]
        encoded += [
            (stack * p.channels, [*p.sides], [[GRID_FILTERS, 3, 1]]) for p in encoding.grids
        ]
    layers = []
    for channels, sides, convolutions in encoded:
        for filters, kernel, stride in convolutions:
            sides = [(side - kernel) // stride + 1 for side in sides]
            layers.append((filters * channels * kernel**2, math.prod(sides)))
            channels = filters
        width += channels * math.prod(sides)
    if network.custom or network.named:
        layers, width = [_UNKNOWN_ENCODER], 0
    for units in (*network.dense, (network.actions + network.dueling) * network.bins):
        layers.append((width * units, 1))
        width = units
    return layers


@dataclass(frozen=True)
class Costs:
    """In seconds for each step of the run."""

    emulation: float  # which an actor's threads share
    acting: float  # the rest of an actor's work
    replay: float
    serial: float  # the learner's work on one thread of the host
    parallel: float = 0  # its work that threads share
    per_thread: float = 0  # to keep each of them in step
    device: float = 0  # a GPU's, beside the host's
    repeated: float = 0  # the part of `serial` that each of several learners does whole
    exchange: float = 0  # of their gradients

    @classmethod
    def estimate(cls, settings: Settings, network: NetworkSpec, atari: bool, gpu: bool) -> Self:
        work, pixels, actor = multiply_adds(network), network.pixels, settings.actor
        samples, batch_size = settings.replay.ratio, settings.learner.batch_size
        updates, message = samples / batch_size, _MESSAGE / (actor.envs * actor.chunk_steps)
        environment = 0 if atari else (100 if pixels else 15) * _US  # low: the fleet can grow
        inference = (0.5 if pixels else 0.1) * _MS / actor.envs + work * 24e-12
        roles = _EMULATION * atari, environment + inference + message, samples * _US + message
        weights = sum(count for count, _ in _layers(network))
        if gpu:
            host = updates * (0.15 * _MS + _MESSAGE / most_batches(batch_size)) + 4 * _US * pixels
            device = updates * 0.4 * _MS + samples * work * 1e-12
            exchange = updates * (_EAGER_UPDATE + weights * 1e-10)
            return cls(*roles, host, device=device, repeated=host, exchange=exchange)
        repeated, exchange = updates * 0.7 * _MS, updates * (_MS + weights * 6e-9)
        serial, parallel = repeated + samples * 50 * _US * pixels, samples * work * 40e-12
        return cls(*roles, serial, parallel, updates * 50 * _US, 0, repeated, exchange)

    def playing_share(self, environment: float) -> float:
        """Of a step's whole cost, where the `environment` is known to take these seconds more."""
        playing = environment + self.emulation + self.acting
        return playing / (playing + self.replay + self.serial + self.parallel)

    def actor_rate(self, emulators: int) -> float:
        """Steps a second, as are the next two."""
        return 1 / (self.emulation / emulators + self.acting)

    def learner_rate(self, threads: int, learners: int = 1) -> float:
        divided = self.serial - self.repeated + self.parallel / max(_THREAD_WORTH * threads, 1)
        host = self._overhead(learners) + divided / learners + self.per_thread * (threads - 1)
        return 1 / max(host, self.device / learners)

    def rate(self, shares: Shares, cores: int) -> float:
        """Up to two, a learner's threads sleep while it waits. More spin, and keep their cores."""
        shared, learners = self.emulation + self.acting + self.replay, shares.learners
        if shares.threads > 2:
            cores -= learners * shares.threads + 1  # and one for the driver and the evaluator
        else:
            shared += self.serial - self.repeated + self.parallel
            shared += learners * self._overhead(learners)
        actors = shares.actors * self.actor_rate(shares.emulators)
        learning = self.learner_rate(shares.threads, learners)
        return min(actors, learning, 1 / self.replay, cores / shared)

    def overhead_share(self, shares: Shares) -> float:
        """Of a learner's time, that more of them would not shorten."""
        return self._overhead(shares.learners) * self.learner_rate(shares.threads, shares.learners)

    def _overhead(self, learners: int) -> float:
        """Of each. A ring all-reduce sends the gradient 2 (n - 1) / n times."""
        return self.repeated + self.exchange * 2 * (learners - 1) / learners


def is_worth_a_gpu(settings: Settings, network: NetworkSpec) -> bool:
    """A small network's update is over before a GPU's kernels are launched."""
    costs = Costs.estimate(settings, network, atari=False, gpu=False)
    update = (costs.serial + costs.parallel) * settings.learner.batch_size / settings.replay.ratio
    return update > _WORTH_A_GPU
