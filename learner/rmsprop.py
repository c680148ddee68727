"""DQN's RMSProp, which unlike PyTorch's has its epsilon under the root."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_DECAY = 0.95


class CentredRMSProp(torch.optim.Optimizer):
    """As Mnih et al. 2015 ran it: divided by the gradient's spread, and without momentum."""

    def __init__(
        self, params: Iterable[Tensor], lr: Tensor, eps: float, weight_decay: float
    ) -> None:
        super().__init__(params, {"lr": lr, "eps": eps, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        parameters = [each for each in group["params"] if each.grad is not None]
        gradients = [each.grad for each in parameters]
        if group["weight_decay"]:
            torch._foreach_add_(gradients, parameters, alpha=group["weight_decay"])
        means, squares = (self._moments(name, parameters) for name in ("mean", "square"))
        torch._foreach_lerp_(means, gradients, 1 - _DECAY)
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - _DECAY)

        spread = torch._foreach_addcmul(squares, means, means, value=-1)
        torch._foreach_clamp_min_(spread, 0)
        torch._foreach_add_(spread, group["eps"])
        torch._foreach_sqrt_(spread)
        torch._foreach_mul_(gradients, group["lr"])
        torch._foreach_addcdiv_(parameters, gradients, spread, value=-1)

    def _moments(self, name: str, parameters: list[Tensor]) -> list[Tensor]:
        for each in parameters:
            if name not in self.state[each]:
                self.state[each][name] = torch.zeros_like(each)
        return [self.state[each][name] for each in parameters]
