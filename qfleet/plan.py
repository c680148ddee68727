"""Fits a run to the machine, and hands each role what it needs."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from actors.collector import CollectorPlan
from actors.envs import draw_seed
from learner import hardware
from learner.spec import SHAPES, NetworkSpec
from learner.trainer import Trainer
from qfleet.errors import QfleetError
from qfleet.machine import Machine
from qfleet.request import Request
from qfleet.settings import Settings
from replay.buffer import INDEX_BYTES
from replay.chunk import TRANSITION
from replay.limiter import Limiter
from replay.store import Store
from replay.writer import Cut

GB = 1e9
_PROCESS = 0.35 * GB  # one that has imported torch
_RAY = 0.5 * GB  # Ray's own processes, and the replay actor before it holds anything
_SMALLEST_FRAME = 150  # bytes: what the plainest pictures compress to
_UPDATE_COPIES = 20  # of a minibatch's bytes, as floats and activations
_MOST_ACTORS = 32
_CORES_PER_ACTOR = 4  # with a learner on the CPU, which takes three times an actor's work
_MOST_THREADS = 8


@dataclass(frozen=True)
class Plan:
    settings: Settings
    collector: CollectorPlan
    machine: Machine
    gpu: bool  # whether this machine's GPU is to be used
    actors: int
    threads: int
    replay_bytes: float
    make_store: Callable[[float], Store]  # from a budget of bytes
    make_trainer: Callable[[str], Trainer]  # from a device


def share_out(cores: int, gpu: bool, pixels: bool) -> tuple[int, int]:
    """The actors and the learner's threads that keep one machine's cores busy."""
    if not pixels:  # tiny networks gain nothing from threads, and one actor outruns them
        return 1, 1
    if gpu:
        return min(max(cores - 3, 1), _MOST_ACTORS), 1
    threads = min(max(cores - math.ceil(cores / _CORES_PER_ACTOR) - (cores > 3), 1), _MOST_THREADS)
    return math.ceil((threads + 1) / _CORES_PER_ACTOR), threads


def make_plan(
    request: Request[Settings],
    machine: Machine,
    on_cluster: bool,
    encoder: Callable[[], Any] | None = None,
) -> Plan:
    """Raises QfleetError, naming the setting to change, for a run that cannot work."""
    settings, spaces = request.settings, request.spaces
    _check_combinations(request, encoder is not None)
    gpu = settings.device != "cpu" and not on_cluster and hardware.has_gpu()
    if settings.device == "cuda" and not gpu and not on_cluster:
        raise QfleetError("--device cuda needs a GPU, and PyTorch finds none on this machine.")

    actors, threads = share_out(machine.cores, gpu, request.env.pixels)
    if settings.deterministic:  # the weights must not depend on the machine
        actors = threads = 1
    actors, threads = settings.actors or actors, settings.learner.threads or threads
    replay_bytes = _replay_budget(request, machine, actors, on_cluster)

    learner, replay = settings.learner, settings.replay
    network = NetworkSpec.build(learner, spaces.shape, spaces.actions, spaces.one_hot, encoder)
    cut = Cut(settings.actor.chunk_steps, replay.n_step, learner.gamma, settings.actor.priorities)
    collector = CollectorPlan(
        request.env, settings.actor, network, cut, settings.lake.hole_penalty, settings.seed
    )
    max_steps, layout, seed = settings.steps or math.inf, spaces.layout, draw_seed(settings.seed)

    def make_store(budget: float) -> Store:
        fitted = replay.model_copy(update={"memory_gb": budget / GB})
        return Store(Limiter(fitted, learner.batch_size, max_steps), layout, seed)

    make_trainer = functools.partial(Trainer, learner, network, seed=seed)
    return Plan(
        settings, collector, machine, gpu, actors, threads, replay_bytes, make_store, make_trainer
    )


def _check_combinations(request: Request[Settings], custom_encoder: bool) -> None:
    settings, env = request.settings, request.env
    network = settings.learner.network
    if not custom_encoder and bool(SHAPES[network].convolutions) != env.pixels:
        fitting = [name for name, shape in SHAPES.items() if bool(shape.convolutions) == env.pixels]
        raise QfleetError(
            f"{env.name} shows {'pixels' if env.pixels else 'vectors'}, so learner.network cannot "
            f"be {network}: choose {' or '.join(fitting)}."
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


def _replay_budget(
    request: Request[Settings], machine: Machine, actors: int, on_cluster: bool
) -> float:
    """The bytes that the replay may fill: what the processes leave, if that is enough."""
    settings, replay = request.settings, request.settings.replay
    frame = _SMALLEST_FRAME if request.env.pixels else 20
    held = min(replay.capacity, settings.steps or replay.capacity)
    per_transition = INDEX_BYTES + TRANSITION.itemsize + frame
    if held * (per_transition - INDEX_BYTES) > machine.disk:
        raise QfleetError(
            f"checkpoints of replay.capacity = {replay.capacity:,} need more than the "
            f"{machine.disk / GB:.2f} GB of disk that is free; lower it, or use another --run-dir."
        )
    if on_cluster:  # the fleet fits the budget to the learner's node
        return (replay.memory_gb or math.inf) * GB

    layout, actor = request.spaces.layout, settings.actor
    rows = layout.stack + actor.chunk_steps + replay.n_step
    processes = _PROCESS if settings.deterministic else _RAY + _PROCESS * (actors + 2)
    processes += actors * actor.envs * rows * layout.frame_bytes * 2  # chunks being written
    processes += settings.learner.batch_size * layout.stack * layout.frame_bytes * _UPDATE_COPIES
    if processes >= machine.memory:
        raise QfleetError(
            f"this run needs {processes / GB:.1f} GB of memory before any replay, and "
            f"{machine.memory / GB:.1f} GB is free; lower --actors, actor.envs or "
            "learner.batch_size, or use --deterministic."
        )
    free = (machine.memory - processes) / 2  # a resume holds the chunks twice for a moment
    if replay.memory_gb and replay.memory_gb * GB > 2 * free:
        raise QfleetError(
            f"replay.memory_gb = {replay.memory_gb:g} is more than the {2 * free / GB:.1f} GB free."
        )
    budget = replay.memory_gb * GB if replay.memory_gb else free
    if replay.capacity * per_transition > budget:
        raise QfleetError(
            f"replay.capacity = {replay.capacity:,} needs "
            f"{replay.capacity * per_transition / GB:,.2f} GB or more, and the replay can have "
            f"{budget / GB:.2f} GB; lower it to {int(budget / per_transition):,} at most."
        )
    return min(budget, machine.disk / 2)  # a checkpoint holds it all
