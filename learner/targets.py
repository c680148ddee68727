"""What a Q-value should be, as pure functions. Every kind of head takes the same target."""

from typing import NamedTuple

import torch
from torch import Tensor

_LOWEST_LOG = -1.0  # l0 of Vieillard et al. 2020


class Target(NamedTuple):
    """For each sample, a distribution of returns."""

    returns: Tensor  # [B, N]
    probabilities: Tensor  # [B, N]

    def mean(self) -> Tensor:
        return (self.returns * self.probabilities).sum(dim=1)


def greedy_target(
    reward: Tensor, discount: Tensor, returns: Tensor, probabilities: Tensor, q_selector: Tensor
) -> Target:
    """Bootstrap from the distribution, of [B, A, N], at the action that `q_selector` prefers.

    With one network for both this is Q-learning (Mnih et al. 2013); with two, double Q-learning
    (van Hasselt et al. 2016).
    """
    best = q_selector.argmax(dim=1)
    later = pick(returns, best)
    return Target(reward[:, None] + discount[:, None] * later, pick(probabilities, best))


def soft_target(
    reward: Tensor,
    discount: Tensor,
    returns: Tensor,
    probabilities: Tensor,
    q_selector: Tensor,
    temperature: float,
) -> Target:
    """Bootstrap from the softmax policy of `q_selector`, with its entropy (Vieillard et al. 2020).

    It averages the actions' values or quantiles, and mixes their histograms.
    """
    log_policy = torch.log_softmax(q_selector / temperature, dim=1).unsqueeze(2)
    policy = log_policy.exp()
    later = (policy * (returns - temperature * log_policy)).sum(dim=1)
    return Target(reward[:, None] + discount[:, None] * later, (policy * probabilities).sum(dim=1))


def munchausen_bonus(q_values: Tensor, action: Tensor, temperature: float) -> Tensor:
    """The scaled log-probability of `action` under the softmax of `q_values` [B, A]."""
    log_policy = torch.log_softmax(q_values / temperature, dim=1)
    return (temperature * pick(log_policy.unsqueeze(2), action).squeeze(1)).clamp(min=_LOWEST_LOG)


def pick(values: Tensor, action: Tensor) -> Tensor:
    """[B, A, N] at each sample's action, [B, N]."""
    return values.gather(1, action.view(-1, 1, 1).expand(-1, 1, values.shape[2])).squeeze(1)
