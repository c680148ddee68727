"""The maths of Q-learning, as pure functions. Each loss gives one number a sample."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def td_target(reward: Tensor, discount: Tensor, q_value: Tensor, q_choose: Tensor) -> Tensor:
    """Bootstrap from `q_value` [B, A] at the action that `q_choose` prefers.

    With one network for both this is Q-learning (Mnih et al. 2013); with two, double Q-learning
    (van Hasselt et al. 2016).
    """
    best = q_choose.argmax(dim=1, keepdim=True)
    return reward + discount * q_value.gather(1, best).squeeze(1)


def squared(output: Tensor, target: Tensor, support: Tensor) -> Tensor:
    """Mnih et al. 2013. `output` is [B, 1]."""
    return (output.squeeze(1) - target).square()


def huber(output: Tensor, target: Tensor, support: Tensor) -> Tensor:
    """The error clipping of Mnih et al. 2015. `output` is [B, 1]."""
    return functional.huber_loss(output.squeeze(1), target, reduction="none")


def hl_gauss(output: Tensor, target: Tensor, support: Tensor) -> Tensor:
    """Cross-entropy of logits [B, bins] with a Gaussian around the target.

    `support` holds the bins' centres, and the Gaussian's deviation is three quarters of a bin
    (Farebrother et al. 2024).
    """
    width = support[1] - support[0]
    edges = torch.cat([support[:1] - width / 2, support + width / 2])
    centre = target.clamp(support[0], support[-1]).unsqueeze(1)
    mass = torch.erf((edges - centre) / (0.75 * width * math.sqrt(2))).diff(dim=1)
    return functional.cross_entropy(output, mass / mass.sum(1, keepdim=True), reduction="none")


LOSSES: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "squared": squared,
    "huber": huber,
    "hl-gauss": hl_gauss,
}
