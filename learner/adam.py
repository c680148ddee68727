"""PyTorch's fused Adam, with all its state on the device, so that a CUDA graph can replay it.

`torch.optim.Adam` around the same kernel takes a second of start-up to import its compiler.
"""

import torch
from torch import Tensor, nn

from learner.networks import to_numpy
from learner.spec import Weights


class Adam:
    def __init__(self, network: nn.Module, lr: float, eps: float) -> None:
        self._parameters, self._eps = dict(network.named_parameters()), eps
        self.lr = next(network.parameters()).new_tensor(lr)
        # The moments must be laid out in memory as their parameter is.
        self._state: dict[str, dict[str, Tensor]] = {
            name: {
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
                "step": parameter.new_zeros(()),
            }
            for name, parameter in self._parameters.items()
        }

    def step(self) -> None:
        """Use up the gradients."""
        rows = [
            (parameter, parameter.grad, *self._state[name].values())
            for name, parameter in self._parameters.items()
            if parameter.grad is not None
        ]
        parameters, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        with torch.no_grad():
            torch._foreach_add_(steps, 1)
            torch._fused_adam_(
                *(parameters, gradients, means, squares, [], steps),
                lr=self.lr,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=self._eps,
                amsgrad=False,
                maximize=False,
            )
        for parameter in parameters:
            parameter.grad = None

    def state(self) -> Weights:
        return {
            f"{name}/{key}": to_numpy(tensor)
            for name, tensors in self._state.items()
            for key, tensor in tensors.items()
        }

    def restore(self, state: Weights) -> None:
        for path, array in state.items():
            name, _, key = path.rpartition("/")
            self._state[name][key].copy_(torch.tensor(array))
