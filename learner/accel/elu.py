"""ELU in place, with a faster way for large fp32 tensors on a CPU."""

import math
from typing import Any

import torch
from torch import Tensor, nn


def _by_exp2(x: Tensor) -> Tensor:
    """max(x, exp(min(x, 0)) - 1). PyTorch's own uses expm1, which is far slower than exp2."""
    return torch.maximum(x, x.mul(math.log2(math.e)).clamp_(max=0).exp2_().sub_(1), out=x)


class _ByExp2(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(_by_exp2(x))
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward(gradient, 1, 1, 1, True, ctx.saved_tensors[0])


def elu_(x: Tensor) -> Tensor:
    if x.is_cpu and x.dtype == torch.float32 and not torch.compiler.is_exporting():
        return _ByExp2.apply(x) if x.requires_grad else _by_exp2(x)
    return nn.functional.elu_(x)


class Elu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return elu_(x)
