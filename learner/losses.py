"""The losses, as pure functions.

Each takes the head's output for the actions taken [B, bins], their target, and the centres of a
histogram's bins, and gives one number a sample.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from learner.targets import Target


def squared(output: Tensor, target: Target, support: Tensor) -> Tensor:
    """Mnih et al. 2013."""
    return (output.squeeze(1) - target.mean()).square()


def huber(output: Tensor, target: Target, support: Tensor) -> Tensor:
    """The error clipping of Mnih et al. 2015."""
    return functional.huber_loss(output.squeeze(1), target.mean(), reduction="none")


def hl_gauss(output: Tensor, target: Target, support: Tensor) -> Tensor:
    """Cross-entropy with a Gaussian around the target's mean.

    Its deviation is three quarters of the bin that the mean is in (Farebrother et al. 2024).
    """
    inner = (support[:-1] + support[1:]) / 2
    edges = torch.cat([2 * support[:1] - inner[:1], inner, 2 * support[-1:] - inner[-1:]])
    centre = target.mean().clamp(support[0], support[-1]).unsqueeze(1)
    width = edges.diff()[torch.bucketize(centre, inner)]
    mass = torch.erf((edges - centre) / (0.75 * width * math.sqrt(2))).diff(dim=1)
    return -(mass * output.log_softmax(dim=1)).sum(dim=1) / mass.sum(dim=1)


def c51(output: Tensor, target: Target, support: Tensor) -> Tensor:
    """Cross-entropy with the target, each of whose returns is split between its two nearest bins.

    Bellemare et al. 2017, algorithm 1.
    """
    returns = target.returns.clamp(support[0], support[-1])
    below = torch.bucketize(returns, support[1:-1])
    past = (returns - support[below]) / support.diff()[below]
    logs = output.log_softmax(dim=1)
    between = torch.lerp(logs.gather(1, below), logs.gather(1, below + 1), past)
    return -(target.probabilities * between).sum(dim=1)


def quantile(output: Tensor, target: Target, support: Tensor) -> Tensor:
    """The quantile Huber loss with kappa = 1 (Dabney et al. 2018, equation 10)."""
    count = output.shape[1]
    levels = (torch.arange(count, device=output.device)[:, None] + 0.5) / count
    guess = output[:, :, None].expand(-1, -1, target.returns.shape[1])
    outcome = target.returns[:, None, :].expand_as(guess)
    lean = (levels - (outcome < guess).float()).abs() * target.probabilities[:, None, :]
    return (lean * functional.huber_loss(guess, outcome, reduction="none")).sum(dim=(1, 2))


LOSSES: dict[str, Callable[[Tensor, Target, Tensor], Tensor]] = {
    "squared": squared,
    "huber": huber,
    "hl-gauss": hl_gauss,
    "c51": c51,
    "quantile": quantile,
}
