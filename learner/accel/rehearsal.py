"""Tries a GPU before a run trains on it: what memory an update takes, and if its graph is right."""

import dataclasses
import gc
from typing import NamedTuple

import numpy as np
import torch

from learner.hardware import DeviceError
from learner.plan import TrainerPlan
from learner.spec import Weights
from learner.trainer import Trainer
from replay.batch import Batches

_UPDATES = 4  # in a reply. The first reply takes the graph past its eager updates and its recording
_COMPARED_REPLIES, _FRAMES = 2, 64
# The graph may differ by this share, or by this many times what two plain runs do: kernels add
# their terms in any order, and Adam magnifies that.
_TOLERANCE, _TIMES_NOISE = 0.05, 3


class Rehearsal(NamedTuple):
    peak_bytes: int  # of a trainer without a frame cache
    graph_problem: str | None


def rehearse(plan: TrainerPlan) -> Rehearsal:
    """The run's own trainer is made afterwards, so this changes nothing that it learns."""
    _free()
    before = torch.cuda.memory_reserved()  # a caller's own
    torch.cuda.reset_peak_memory_stats()
    try:
        plain = _train(plan, graph=False)
    except torch.OutOfMemoryError as error:
        raise DeviceError(
            f"an update of {plan.settings.batch_size:,} samples does not fit the GPU's memory; "
            "lower learner.batch_size, free the card, or use --device cpu."
        ) from error
    peak, problem = torch.cuda.max_memory_reserved(), None
    if plan.settings.cuda_graph:
        try:
            problem = _difference(plain, _train(plan, graph=False), _train(plan, graph=True))
        except Exception as error:  # a user's encoder may do anything that a recording forbids
            problem = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        peak = peak if problem else torch.cuda.max_memory_reserved()
    _free()
    return Rehearsal(peak - before, problem)


def _train(plan: TrainerPlan, graph: bool) -> Weights:
    """The TD errors, and the change of each parameter. Whatever varies in a run varies here."""
    _free()
    settings = plan.settings
    quick = {
        "cuda_graph": graph,
        "lr": min(settings.lr, 1e-4),
        "lr_half_life": settings.lr_half_life and 2,
        "target_period": min(settings.target_period, 3),
    }
    quick_plan = dataclasses.replace(plan, settings=settings.model_copy(update=quick))
    with torch.random.fork_rng(devices=[0]):  # an encoder may draw, as for dropout
        torch.manual_seed(plan.seed)
        trainer = Trainer(dataclasses.replace(quick_plan, cache_bytes=0), "cuda")
        rng = np.random.default_rng(0)
        trainer.train(random_batches(plan, rng))
        before = trainer.online.weights()
        updates = [trainer.train(random_batches(plan, rng)) for _ in range(_COMPARED_REPLIES)]
    after = trainer.online.weights()
    changes = {name: after[name] - before[name] for name, _ in trainer.online.named_parameters()}
    return {"TD error": np.concatenate([each.errors for each in updates])} | changes


def random_batches(plan: TrainerPlan, rng: np.random.Generator) -> Batches:
    obs_spec, shape = plan.obs_spec, (_UPDATES, plan.settings.batch_size)
    count, top = min(_FRAMES, 2 * shape[1]), 256 if plan.network.pixels else 1
    frames = (top * rng.random((count, *obs_spec.shape))).astype(obs_spec.dtype)
    if encoding := plan.network.encoding:  # random bytes would make no floats
        floats = encoding.floats_of(frames)
        floats[:] = rng.random(floats.shape)
    obs, next_obs = rng.integers(count, size=(2, *shape, obs_spec.stack))
    reward, discount, weight = rng.random((3, *shape), np.float32)
    action, ids = rng.integers(plan.network.actions, size=(2, *shape))
    return Batches(frames, obs, next_obs, action, reward, discount, weight, ids)


def _difference(plain: Weights, again: Weights, graphed: Weights) -> str | None:
    for name, right in plain.items():
        size, noise, gap = map(np.linalg.norm, (right, again[name] - right, graphed[name] - right))
        if not gap <= max(_TOLERANCE * size, _TIMES_NOISE * noise):
            return f"its {name} differs from the plain update's"
    return None


def _free() -> None:
    gc.collect()  # a trainer and its graph refer to each other
    torch.cuda.empty_cache()
