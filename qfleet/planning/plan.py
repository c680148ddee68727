"""Fits a run to the machine, and hands each role what it needs."""

import math
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from actors.collector import CollectorPlan
from actors.envs.vector import draw_seed
from learner import hardware
from learner.settings import LearnerSettings
from learner.spec import NetworkSpec, TrainerPlan, takes_pixels
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import Settings
from qfleet.errors import NoRoom, QfleetError
from qfleet.planning.machine import Machine
from replay.buffer import INDEX_BYTES
from replay.chunk import TRANSITION
from replay.limiter import Limiter
from replay.store import Store
from replay.writer import WriterConfig

GB = 1e9
_PROCESS = 0.35 * GB  # one that has imported torch
_RAY = 0.5 * GB  # Ray's own processes, and the replay actor before it holds anything
_SMALLEST_FRAME = 150  # bytes: what the plainest pictures compress to
_UPDATE_COPIES = 20  # of a minibatch's bytes, as floats and activations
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
    _check_combinations(config, encoder is not None)
    gpu = settings.device != "cpu" and not on_cluster and hardware.has_gpu()
    if settings.device == "cuda" and not gpu and not on_cluster:
        raise QfleetError("--device cuda needs a GPU, and PyTorch finds none on this machine.")

    cores = 1 if settings.deterministic else machine.cores  # weights must not depend on them
    actors, threads, emulators = share_out(cores, gpu, config.env.pixels)
    if on_cluster or settings.actors:  # an actor is then taken for one core
        emulators = 1
    actors, threads = settings.actors or actors, settings.learner.threads or threads
    replay_bytes, cache_bytes = _memory_budgets(config, machine, actors, gpu, on_cluster)

    learner, replay = settings.learner, settings.replay
    network = NetworkSpec.build(learner, spaces.shape, spaces.actions, spaces.one_hot, encoder)
    writer = WriterConfig(
        settings.actor.chunk_steps, replay.n_step, learner.gamma, settings.actor.priorities
    )
    collector = CollectorPlan(
        config.env,
        settings.actor,
        network,
        writer,
        settings.lake.hole_penalty,
        settings.seed,
        emulators,
    )
    max_steps, obs_spec, seed = (
        settings.steps or math.inf,
        spaces.obs_spec,
        draw_seed(settings.seed),
    )

    def make_store(budget: float) -> Store:
        fitted = replay.model_copy(update={"memory_gb": budget / GB})
        return Store(Limiter(fitted, learner.batch_size, max_steps), obs_spec, seed)

    # Chunks overlap, and the step that resets an episode leaves a frame but no transition.
    frames_each = 1.1 * (obs_spec.stack + writer.steps + writer.n_step) / writer.steps
    held = min(replay.capacity, max_steps) + settings.actor.envs * writer.steps
    trainer = TrainerPlan(learner, network, obs_spec, seed, int(held * frames_each), cache_bytes)
    return Plan(
        settings, collector, trainer, machine, gpu, actors, threads, replay_bytes, make_store
    )


def _check_combinations(config: ResolvedConfig[Settings], custom_encoder: bool) -> None:
    settings, env = config.settings, config.env
    network = settings.learner.network
    if not custom_encoder and takes_pixels(network) != env.pixels:
        names = typing.get_args(LearnerSettings.model_fields["network"].annotation)
        fitting = [name for name in names if takes_pixels(name) == env.pixels]
        raise QfleetError(
            f"{env.name} shows {'pixels' if env.pixels else 'vectors'}, so learner.network cannot "
            f"be {network}: choose {' or '.join(fitting)}."
        )
    if settings.learner.shift and not env.pixels:
        raise QfleetError(f"learner.shift moves pictures, and {env.name} shows vectors.")
    if settings.learner.noisy and settings.actor.epsilon_ladder:
        raise QfleetError(
            "learner.noisy and actor.epsilon_ladder each replace the decay of epsilon; choose one."
        )
    if settings.actor.priorities and settings.learner.munchausen:
        raise QfleetError(
            "actor.priorities come from greedy targets, which learner.munchausen replaces; "
            "choose one."
        )
    if settings.actor.priorities and not settings.replay.priority_alpha:
        raise QfleetError("actor.priorities needs replay.priority_alpha above 0.")
    if settings.deterministic and settings.address:
        raise QfleetError("a deterministic run stays in one process, so it takes no --address.")
    if settings.replay.warmup > settings.replay.capacity:
        raise QfleetError(
            f"replay.warmup ({settings.replay.warmup:,}) is more than replay.capacity "
            f"({settings.replay.capacity:,}) can hold; lower the one or raise the other."
        )


def _memory_budgets(
    config: ResolvedConfig[Settings], machine: Machine, actors: int, gpu: bool, on_cluster: bool
) -> tuple[float, float]:
    """The bytes for the replay and for a CPU learner's frames, of what the processes leave."""
    settings, replay = config.settings, config.settings.replay
    frame = _SMALLEST_FRAME if config.env.pixels else 20
    held = min(replay.capacity, settings.steps or replay.capacity)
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
    processes += (
        settings.learner.batch_size * obs_spec.stack * obs_spec.frame_bytes * _UPDATE_COPIES
    )
    if processes >= machine.memory:
        raise NoRoom(
            f"this run needs {processes / GB:.1f} GB of memory before any replay, and "
            f"{machine.memory / GB:.1f} GB is free; lower --actors, actor.envs or "
            "learner.batch_size, or use --deterministic."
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
