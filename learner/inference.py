"""A network for acting: numpy in, numpy out, on the CPU."""

import numpy as np
import torch

from learner.networks import QNetwork
from learner.spec import NetworkSpec, Weights


class QFunction:
    def __init__(self, spec: NetworkSpec, weights: Weights | None = None) -> None:
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to draw
            self.network = QNetwork(spec).eval().requires_grad_(False)
        if weights is not None:
            self.load(weights)

    def load(self, weights: Weights) -> None:
        self.network.load(weights)

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        """Q-values [B, actions] of a batch of observations."""
        with torch.inference_mode():
            batch = torch.from_numpy(obs).view(-1, *self.network.spec.obs_shape)
            q_values: np.ndarray = self.network(batch).numpy()
        return q_values
