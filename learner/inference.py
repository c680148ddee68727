"""A network for acting: numpy in, numpy out, on the CPU."""

import numpy as np
import torch

from learner.networks import QNetwork
from learner.noisy import draw_noise
from learner.spec import NetworkSpec, Weights


class Inference:
    def __init__(self, spec: NetworkSpec, weights: Weights | None = None) -> None:
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to draw
            self.network = QNetwork(spec).eval().requires_grad_(False)
        if weights is not None:
            self.load(weights)

    def load(self, weights: Weights) -> None:
        self.network.load(weights)

    @property
    def unit(self) -> float:
        """Of the values that the head learns."""
        scale = self.network.value_scale
        return float(scale.std) if scale else 1.0

    def __call__(self, obs: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Q-values [B, actions]. Noisy layers draw for each row from `rng`, or use their means."""
        network, noise = self.network, None
        batch = torch.from_numpy(obs).view(-1, *network.spec.obs_shape)
        if rng and network.spec.noisy:
            noise = torch.from_numpy(draw_noise(rng, len(batch), network.noise_size))
        with torch.inference_mode():
            q_values: np.ndarray = network(batch, noise).numpy()
        return q_values
