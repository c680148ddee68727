"""Work that a learner on the CPU hands to other threads, which sleep while there is none.

PyTorch's own threads split every operation and spin between them. That gains little on small
operations, and halves the speed when an actor takes a core from one of them.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.hardware import use_threads

_WORTH_HANDING_OVER = 20_000_000  # multiply-adds


Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]


class UsesLinear(nn.Module):
    """A module that multiplies through `self.linear`, which `Helpers.attach` can take over."""

    linear: Linear = staticmethod(functional.linear)


class Dense(UsesLinear, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return self.linear(input, self.weight, self.bias)


class Helpers:
    """One thread runs the target network ahead of the updates. Another computes the gradients of
    large layers' weights while the backward pass goes on to the layers below."""

    def __init__(self, threads: int) -> None:
        """Each has this many of PyTorch's own."""
        self.threads = threads
        self.target, self._gradients = (
            ThreadPoolExecutor(1, initializer=use_threads, initargs=(threads,)) for _ in range(2)
        )
        self._pending: list[Future[None]] = []

    def attach(self, network: nn.Module) -> None:
        for module in network.modules():
            if isinstance(module, UsesLinear):
                module.linear = self.linear

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """`functional.linear`, where `weight` has its gradient only after `wait`."""
        if not x.requires_grad or len(x) * weight.numel() < _WORTH_HANDING_OVER:
            return functional.linear(x, weight, bias)
        if torch.is_autocast_enabled("cpu"):
            x, weight = x.bfloat16(), weight.bfloat16()

        def accumulate(gradient: Tensor) -> None:
            product = gradient.T @ x.detach()
            if weight.is_leaf:
                weight.grad = product
            else:
                weight.backward(product)  # type: ignore[no-untyped-call]

        def hand_over(gradient: Tensor) -> None:
            self._pending.append(self._gradients.submit(accumulate, gradient))

        out = functional.linear(x, weight.detach(), bias)
        out.register_hook(hand_over)  # type: ignore[no-untyped-call]
        return out

    def wait(self) -> None:
        while self._pending:
            self._pending.pop().result()
