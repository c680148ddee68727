"""Shares the memory out between the processes, the replay and a CPU learner's frame cache."""

import math
from dataclasses import dataclass

from learner.spec import NetworkSpec
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import Settings
from qfleet.errors import NoRoom
from qfleet.planning.machine import Machine
from replay.batch import most_samples
from replay.buffer import INDEX_BYTES
from replay.chunk import TRANSITION

GB = 1e9
_PROCESS = 0.35 * GB  # one that has imported torch
_ISOLATED, _EVALUATED = 0.06 * GB, 10  # an environment's own process, and the evaluator's count
_RAY = 0.5 * GB  # Ray's own processes, and the replay actor before it holds anything
_CUDA = 1.0 * GB  # an estimate: its libraries and pinned buffers, on the host
_SMALLEST_FRAME, _USUAL_FRAME = 150, 600  # bytes, compressed
_UPDATE_COPIES = 20  # of a minibatch's bytes, as floats and activations
_WEIGHT_COPIES = 16  # the learner's six, a checkpoint's on their way, an actor's, the evaluator's
_CACHE_SHARE = 1 / 3  # of the spare memory, so that two runs that start together both fit


@dataclass(frozen=True)
class MemoryNeeds:
    """In bytes."""

    config: ResolvedConfig[Settings]
    network: NetworkSpec
    gpu: bool
    learners: int = 1

    @property
    def _held(self) -> float:
        settings = self.config.settings
        return min(settings.replay.capacity, settings.budget.steps)

    @property
    def _smallest_transition(self) -> int:
        frame = _SMALLEST_FRAME if self.network.pixels else 20
        return INDEX_BYTES + TRANSITION.itemsize + frame

    @property
    def _usual_replay(self) -> float:
        """Twice over, since a resume holds the chunks twice for a moment."""
        if asked := self.config.settings.replay.memory_gb:
            return asked * GB
        frame = _USUAL_FRAME if self.network.pixels else self.config.spaces.obs_spec.frame_bytes
        least = self.config.settings.replay.capacity * self._smallest_transition
        return 2 * max(self._held * (INDEX_BYTES + TRANSITION.itemsize + frame), least)

    def processes(self, actors: int) -> float:
        settings, obs_spec = self.config.settings, self.config.spaces.obs_spec
        on_ray = _RAY + _PROCESS * (actors + self.learners + 1)
        total = _PROCESS if settings.deterministic else on_ray
        total += self.config.env.isolated * _ISOLATED * (actors * settings.actor.envs + _EVALUATED)
        rows = obs_spec.stack + settings.actor.chunk_steps + settings.replay.n_step
        total += actors * settings.actor.envs * rows * obs_spec.frame_bytes * 2  # unsent chunks
        size, obs_bytes = settings.learner.batch_size, obs_spec.stack * obs_spec.frame_bytes
        total += _CUDA * self.learners if self.gpu else size * obs_bytes * _UPDATE_COPIES
        total += obs_bytes * 2 * most_samples(size)  # one reply
        if not self.network.pixels:  # the first layer grows with the observation
            first_layer = next(iter(self.network.dense), self.network.actions)
            total += obs_bytes * first_layer * _WEIGHT_COPIES * self.learners
        return total

    def most_actors(self, memory: float) -> int:
        """That leave the replay its room. It is at least one."""
        spare = memory - self.processes(0) - self._usual_replay
        return max(int(spare // (self.processes(1) - self.processes(0))), 1)

    def cache(self, left: float) -> float:
        """Each learner's. It only saves time, so by default it takes none of the replay's room."""
        asked = self.config.settings.learner.table_gb
        if self.gpu:
            return 0
        if asked is None:
            return _CACHE_SHARE * max(left - self._usual_replay, 0) / self.learners
        if asked * GB * self.learners > left:
            each = f" for each of {self.learners} learners" * (self.learners > 1)
            raise NoRoom(
                f"learner.table_gb = {asked:g}{each} is more than the {left / GB:.1f} GB free."
            )
        return asked * GB

    def check_disk(self, machine: Machine) -> None:
        if self._held * (self._smallest_transition - INDEX_BYTES) > machine.disk:
            raise NoRoom(
                f"checkpoints of replay.capacity = {self.config.settings.replay.capacity:,} need "
                f"more than the {machine.disk / GB:.2f} GB of disk that is free; lower it, or use "
                "another --run-dir."
            )

    def budgets(self, machine: Machine, actors: int) -> tuple[float, float]:
        """For the replay and for the frame cache. Raises NoRoom, naming the setting to lower."""
        replay, processes = self.config.settings.replay, self.processes(actors)
        if processes >= machine.memory:
            numbers = math.prod(self.network.obs_shape)
            raise NoRoom(
                f"with {self.config.env.name}'s observations of {numbers:,} numbers, this run "
                f"needs {processes / GB:.1f} GB of memory before any replay, and "
                f"{machine.memory / GB:.1f} GB is free; lower --actors, actor.envs, "
                f"{'--learners, ' * (self.learners > 1)}learner.batch_size or learner.hidden, "
                "or use --deterministic."
            )
        cache = self.cache(machine.memory - processes)
        free = machine.memory - processes - cache * self.learners
        if replay.memory_gb and replay.memory_gb * GB > free:
            raise NoRoom(
                f"replay.memory_gb = {replay.memory_gb:g} is more than the {free / GB:.1f} GB free."
            )
        budget, each = (replay.memory_gb or 0) * GB or free / 2, self._smallest_transition
        if replay.capacity * each > budget:
            raise NoRoom(
                f"replay.capacity = {replay.capacity:,} needs {replay.capacity * each / GB:,.2f} "
                f"GB or more, and the replay can have {budget / GB:.2f} GB; lower it to "
                f"{int(budget / each):,} at most."
            )
        return min(budget, machine.disk / 2), cache  # a checkpoint holds it all
