"""Running statistics, with which the units of features and rewards do not matter.

They are buffers of the network, so they travel with its weights. The trainer moves them between
replies, and an update only reads them.
"""

import torch
from torch import Tensor, nn

_CLIP = 8.0  # standard deviations, which a rare value would far exceed
_LEAST_SPREAD = 1e-3  # of the mean value; below it, float32's rounding would be magnified


def _move(mean: Tensor, variance: Tensor, values: Tensor, rate: float) -> None:
    """Mix the moments of `values` [N, ...] into an EMA, in place. A constant's variance stays 0."""
    new_variance, new_mean = torch.var_mean(values.double(), dim=0, correction=0)
    gap = new_mean - mean
    variance.copy_((1 - rate) * (variance + rate * gap**2) + rate * new_variance)
    mean.copy_(mean + rate * gap)


class Standardise(nn.Module):
    """Over the last axis. A feature that has never varied is 0."""

    mean: Tensor
    std: Tensor
    gain: Tensor
    scaled: Tensor

    def __init__(self, scaled: list[bool]) -> None:
        """The features that are not `scaled` pass as they are."""
        super().__init__()
        self.register_buffer("scaled", torch.tensor(scaled), persistent=False)
        self.register_buffer("mean", torch.zeros(len(scaled)))
        self.register_buffer("std", torch.zeros(len(scaled)))
        self.register_buffer("gain", torch.ones(len(scaled)))

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) * self.gain).clamp_(-_CLIP, _CLIP)

    def observe(self, x: Tensor, rate: float) -> None:
        variance = self.std.double() ** 2
        _move(self.mean, variance, x.flatten(0, -2), rate)
        self.std.copy_(variance.sqrt())
        self.mean.mul_(self.scaled)
        self.gain.copy_(torch.where(self.scaled, _inverse(self.std), 1))


class ValueScale(nn.Module):
    """PopArt (van Hasselt et al. 2016): the head learns (Q - mean) / std.

    Until a reward is seen, std is 0, and so is every Q-value.
    """

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("std", torch.zeros(()))

    def forward(self, values: Tensor) -> Tensor:
        """From the head's units to the user's."""
        return values * self.std + self.mean

    def rewards(self, reward: Tensor, discount: Tensor) -> Tensor:
        """Those with which a TD target has its usual form in the head's units."""
        return self._surplus(reward, discount) * _inverse(self.std)

    def covering(self, reward: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and a std that is wide enough for these rewards, however new their size."""
        size = self._surplus(reward, discount).double().square().mean().sqrt()
        return self.mean.clone(), torch.maximum(self.std, size.float())

    def following(self, targets: Tensor, rate: float) -> tuple[Tensor, Tensor]:
        """The mean and std, moved toward those of these TD targets in the head's units."""
        mean, variance = self.mean.clone(), self.std.double() ** 2
        _move(mean, variance, self(targets), rate)
        return mean, torch.maximum(variance.sqrt().float(), _LEAST_SPREAD * mean.abs())

    def change(self, mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the factor and the shift of the head's outputs that keep every Q-value."""
        inverse = _inverse(std)
        factor, shift = self.std * inverse, (self.mean - mean) * inverse
        self.mean.copy_(mean)
        self.std.copy_(std)
        return factor, shift

    def _surplus(self, reward: Tensor, discount: Tensor) -> Tensor:
        return reward - (1 - discount) * self.mean


def _inverse(std: Tensor) -> Tensor:
    return torch.where(std > 1e-30, 1 / std, 0)
