"""Tries a user's code on made-up batches, so that its faults show before a run starts."""

import dataclasses

import numpy as np
import torch

from learner.accel.rehearsal import random_batches
from learner.networks import QNetwork
from learner.plan import TrainerPlan
from learner.spec import NetworkSpec
from learner.trainer import Trainer

_BATCH, _PROJECTIONS = 4, 4


def signature(spec: NetworkSpec) -> list[float]:
    """A few numbers that tell what its encoder computes, whatever that is called.

    They are projections of its output for fixed inputs and weights. NumPy's legacy generator
    draws those, since its stream never changes.
    """
    rng = np.random.RandomState(0)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        encoder = QNetwork(spec).encoder.eval()
        for each in encoder.parameters():
            scale = (each.numel() / len(each)) ** -0.5 if each.ndim else 1
            each.copy_(torch.tensor(scale * rng.standard_normal(each.shape)))
        draw = rng.standard_normal((_BATCH, *spec.obs_shape))
        obs = (128 + 40 * draw).clip(0, 255).astype(np.uint8) if spec.pixels else np.float32(draw)
        features = encoder(torch.tensor(obs)).flatten().double().numpy()
    return (rng.standard_normal((_PROJECTIONS, len(features))) @ features).tolist()


def try_update(plan: TrainerPlan) -> None:
    """Train, save and restore as a run would. Raises whatever the user's code does."""
    settings = plan.settings.model_copy(update={"batch_size": _BATCH, "precision": "fp32"})
    plan = dataclasses.replace(plan, settings=settings, cache_bytes=0)
    trainer = Trainer(plan, "cpu")
    trainer.begin(random_batches(plan, np.random.default_rng(0)))
    trainer.restore(trainer.state())
