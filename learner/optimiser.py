"""A `torch.optim` optimiser, with its state as named arrays."""

from functools import cached_property

import torch
from torch import Tensor, nn

from learner.networks import to_numpy
from learner.settings import LearnerSettings
from learner.spec import Weights, part_of


class Optimiser:
    """The rate and the state stay on the device, so that a CUDA graph can replay a step."""

    def __init__(self, network: nn.Module, settings: LearnerSettings) -> None:
        self._parameters, self._settings = dict(network.named_parameters()), settings
        self.lr = next(network.parameters()).new_tensor(settings.lr)
        self._state: dict[Tensor, dict[str, Tensor]] = {}

    @cached_property
    def _optimiser(self) -> torch.optim.Optimizer:
        """Built late, since torch.optim imports torch's compiler, which would delay the start."""
        optimiser = torch.optim.Adam(
            self._parameters.values(),
            self.lr,
            eps=self._settings.adam_eps,
            fused=True,
            capturable=self.lr.is_cuda and self._settings.cuda_graph,
        )
        optimiser.state.update(self._state)
        self._state = optimiser.state
        return optimiser

    def prepare(self) -> None:
        self._optimiser.zero_grad()

    def step(self) -> None:
        """Use up the gradients."""
        self._optimiser.step()
        for parameter in self._parameters.values():
            parameter.grad = None

    def state(self) -> Weights:
        return {
            f"{name}/{key}": to_numpy(tensor)
            for name, parameter in self._parameters.items()
            for key, tensor in self._state.get(parameter, {}).items()
        }

    def restore(self, state: Weights) -> None:
        """A fused kernel needs each moment laid out in memory as its parameter is."""
        for name, parameter in self._parameters.items():
            self._state[parameter] = {
                key: (
                    parameter.new_tensor(array)
                    if key == "step"
                    else torch.empty_like(parameter).copy_(torch.tensor(array))
                )
                for key, array in part_of(state, name).items()
            }
