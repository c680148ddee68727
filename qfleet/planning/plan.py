"""Fits a run to the machine, and hands each role what it needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from actors.collector import CollectorPlan
from actors.envs.rewards import RewardTransform
from actors.envs.vector import draw_seed
from learner import hardware
from learner.spec import NetworkSpec, TrainerPlan
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.rules import check_network_run
from qfleet.config.schema import Settings
from qfleet.errors import NoRoom, QfleetError
from qfleet.planning.machine import Machine
from replay.batch import most_batches
from replay.buffer import INDEX_BYTES
from replay.chunk import TRANSITION
from replay.limiter import Limiter
from replay.store import Store
from replay.writer import WriterConfig

GB = 1e9
_PROCESS = 0.35 * GB  # one that has imported torch
_RAY = 0.5 * GB  # Ray's own processes, and the replay actor before it holds anything
_SMALLEST_FRAME = 150  # bytes: what the plainest frames compress to
_UPDATE_COPIES = 20  # of a minibatch's bytes, as floats and activations
_WEIGHT_COPIES = 16  # the learner's six, a checkpoint's on their way, an actor's, the evaluator's
_HOST_CACHE = 0.7 * GB  # of decoded frames, for a learner on the CPU
_MOST_ACTORS = 32
_MOST_THREADS, _MOST_EMULATORS = 8, 4


@dataclass(frozen=True)
class Plan:
    settings: Settings
    collector: CollectorPlan
    trainer: TrainerPlan
    machine: Machine
    gpu: bool  # whether this machine's GPU is to be used
    actors: int
    threads: int
    replay_bytes: float
    make_store: Callable[[float], Store]  # from a budget of bytes

    def describe(self) -> dict[str, str]:
        room = f" in at most {self.replay_bytes / GB:.1f} GB" * math.isfinite(self.replay_bytes)
        machine = self.machine
        return {
            "Machine": f"{machine.cores} cores, {machine.memory / GB:.1f} GB of memory free",
            "Replay": f"{self.settings.replay.capacity:,} transitions{room}",
        }


class Shares(NamedTuple):
    actors: int
    threads: int  # of the learner
    emulators: int  # threads of each actor


def share_out(cores: int, gpu: bool, pixels: bool) -> Shares:
    """What keeps one machine's cores busy.

    With a learner on the CPU, either side can take more than one core when the other has to wait.
    Those further threads sleep while they have no work, so together they may outnumber the cores.
    """
    if not pixels or cores == 1:  # tiny networks gain nothing from threads, and one actor will do
        return Shares(1, 1, 1)
    if gpu:
        return Shares(min(max(cores - 3, 1), _MOST_ACTORS), 1, 1)
    actors = 1 + (cores >= 8)
    threads = min(max(cores - 2 * actors - 1, 2), _MOST_THREADS)
    return Shares(actors, threads, min(max((cores - threads) // actors, 2), _MOST_EMULATORS))


def make_plan(
    config: ResolvedConfig[Settings],
    machine: Machine,
    on_cluster: bool,
    encoder: Callable[[], Any] | None = None,
) -> Plan:
    """Raises QfleetError, naming the setting to change, for a run that cannot work."""
    settings, spaces = config.settings, config.spaces
    check_network_run(config, encoder is not None)
    gpu = settings.device != "cpu" and not on_cluster and hardware.has_gpu()
    if settings.device == "cuda" and not gpu and not on_cluster:
        raise QfleetError("--device cuda needs a GPU, and PyTorch finds none on this machine.")

    cores = 1 if settings.deterministic else machine.cores  # weights must not depend on them
    actors, threads, emulators = share_out(cores, gpu, config.env.pixels)
    if on_cluster or settings.actors:  # an actor is then taken for one core
        emulators = 1
    actors, threads = settings.actors or actors, settings.learner.threads or threads

    learner, replay = settings.learner, settings.replay
    network = NetworkSpec.build(learner, spaces.shape, spaces.actions, spaces.one_hot, encoder)
    replay_bytes, cache_bytes = _memory_budgets(config, network, machine, actors, gpu, on_cluster)
    writer = WriterConfig(
        settings.actor.chunk_steps, replay.n_step, learner.gamma, settings.actor.priorities
    )
    collector = CollectorPlan(
        config.env,
        settings.actor,
        network,
        writer,
        RewardTransform(settings.actor.clip_rewards, settings.lake.hole_penalty),
        settings.seed,
        emulators,
    )
    obs_spec, seed = spaces.obs_spec, draw_seed(settings.seed)

    def make_store(budget: float) -> Store:
        fitted = replay.model_copy(update={"memory_gb": budget / GB})
        return Store(Limiter(fitted, learner.batch_size, settings.budget), obs_spec, seed)

    # Chunks overlap, and the step that resets an episode leaves a frame but no transition.
    frames_each = 1.1 * (obs_spec.stack + writer.steps + writer.n_step) / writer.steps
    held = min(replay.capacity, settings.budget.steps) + settings.actor.envs * writer.steps
    trainer = TrainerPlan(learner, network, obs_spec, seed, int(held * frames_each), cache_bytes)
    return Plan(
        settings, collector, trainer, machine, gpu, actors, threads, replay_bytes, make_store
    )


def _memory_budgets(
    config: ResolvedConfig[Settings],
    network: NetworkSpec,
    machine: Machine,
    actors: int,
    gpu: bool,
    on_cluster: bool,
) -> tuple[float, float]:
    """The bytes for the replay and for a CPU learner's frames, of what the processes leave."""
    settings, replay = config.settings, config.settings.replay
    frame = _SMALLEST_FRAME if config.env.pixels else 20
    held = min(replay.capacity, settings.budget.steps)
    per_transition = INDEX_BYTES + TRANSITION.itemsize + frame
    if held * (per_transition - INDEX_BYTES) > machine.disk:
        raise NoRoom(
            f"checkpoints of replay.capacity = {replay.capacity:,} need more than the "
            f"{machine.disk / GB:.2f} GB of disk that is free; lower it, or use another --run-dir."
        )
    table_gb = settings.learner.table_gb
    cache = _HOST_CACHE if table_gb is None else table_gb * GB
    if on_cluster:  # the fleet fits the budget to the learner's node
        return (replay.memory_gb or math.inf) * GB, cache

    obs_spec, actor = config.spaces.obs_spec, settings.actor
    rows = obs_spec.stack + actor.chunk_steps + replay.n_step
    processes = _PROCESS if settings.deterministic else _RAY + _PROCESS * (actors + 2)
    processes += actors * actor.envs * rows * obs_spec.frame_bytes * 2  # chunks being written
    size, obs_bytes = settings.learner.batch_size, obs_spec.stack * obs_spec.frame_bytes
    processes += size * obs_bytes * (_UPDATE_COPIES + 2 * most_batches(size))  # and one reply
    if not config.env.pixels:  # the first layer grows with the observation
        processes += obs_bytes * next(iter(network.dense), network.actions) * _WEIGHT_COPIES
    if processes >= machine.memory:
        raise NoRoom(
            f"with {config.env.name}'s observations of {math.prod(network.obs_shape):,} numbers, "
            f"this run needs {processes / GB:.1f} GB of memory before any replay, and "
            f"{machine.memory / GB:.1f} GB is free; lower --actors, actor.envs, "
            "learner.batch_size or learner.hidden, or use --deterministic."
        )
    left = machine.memory - processes
    if gpu:
        cache = 0
    elif table_gb is None:  # it only saves time, so it takes none of what the replay needs
        needed = max(2 * replay.capacity * per_transition, (replay.memory_gb or 0) * GB)
        cache = min(cache, max(left - needed, 0) / 4)
    elif cache > left:
        raise NoRoom(f"learner.table_gb = {table_gb:g} is more than the {left / GB:.1f} GB free.")
    free = (left - cache) / 2  # a resume holds the chunks twice for a moment
    if replay.memory_gb and replay.memory_gb * GB > 2 * free:
        raise NoRoom(
            f"replay.memory_gb = {replay.memory_gb:g} is more than the {2 * free / GB:.1f} GB free."
        )
    budget = replay.memory_gb * GB if replay.memory_gb else free
    if replay.capacity * per_transition > budget:
        raise NoRoom(
            f"replay.capacity = {replay.capacity:,} needs "
            f"{replay.capacity * per_transition / GB:,.2f} GB or more, and the replay can have "
            f"{budget / GB:.2f} GB; lower it to {int(budget / per_transition):,} at most."
        )
    return min(budget, machine.disk / 2), cache  # a checkpoint holds it all
