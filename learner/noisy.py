"""A dense layer that learns how much noise its weights have (Fortunato et al. 2018)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_FIRST_SIGMA = 0.1  # van Hasselt et al. 2019; with 0.5, play stays close to random for long


def draw_noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """The factors of factorised noise: signed square roots of Gaussians."""
    gaussian = rng.standard_normal(shape, np.float32)
    return np.copysign(np.sqrt(np.abs(gaussian)), gaussian)


class NoisyLinear(nn.Linear):
    """It draws nothing itself: its factors lie at `start` in the noise of the whole network."""

    def __init__(self, inputs: int, outputs: int, start: int) -> None:
        super().__init__(inputs, outputs)
        self.start, self.end = start, start + inputs + outputs
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), _FIRST_SIGMA / inputs**0.5))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), _FIRST_SIGMA / inputs**0.5))

    def forward(self, input: Tensor, noise: Tensor | None = None) -> Tensor:
        """`noise` has one row, or one for each of the batch. Without it, the mean weights."""
        mean = super().forward(input)
        if noise is None:
            return mean
        into, out_of = noise[:, self.start : self.end].tensor_split([self.in_features], dim=1)
        return mean + functional.linear(input * into, self.weight_sigma, self.bias_sigma) * out_of
