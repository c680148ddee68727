"""A `torch.optim` optimiser, with its state as named arrays."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from learner import own_code
from learner.networks import to_numpy
from learner.rmsprop import CentredRMSProp
from learner.settings import LearnerSettings
from learner.spec import Weights, part_of

_NUMBER = "="  # ends the name of what is a Python number, and no tensor
_GROUP = "group"  # some optimisers keep their counters there


class Optimiser:
    """The rate and the state stay on the device, so that a CUDA graph can replay a step."""

    def __init__(self, parameters: dict[str, nn.Parameter], settings: LearnerSettings) -> None:
        self._parameters, self._settings = parameters, settings
        self._is_own = bool(settings.own_code.get("optimiser"))
        self.lr = next(iter(parameters.values())).new_tensor(settings.lr)
        self._state: dict[Tensor, dict[str, Any]] = {}
        self._group: dict[str, Any] = {}

    @cached_property
    def _optimiser(self) -> torch.optim.Optimizer:
        """Built late, since torch.optim imports torch's compiler, which would delay the start."""
        optimiser = self._build(list(self._parameters.values()))
        optimiser.state.update(self._state)
        optimiser.param_groups[0].update(self._group)
        self._state, self._group = optimiser.state, optimiser.param_groups[0]
        return optimiser

    def _build(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        settings, name = self._settings, self._settings.optimiser
        decay = {"weight_decay": settings.weight_decay}
        if self._is_own:
            return own_code.load(name)(
                parameters, lr=settings.lr, **(decay if settings.weight_decay else {})
            )
        if name == "rmsprop":
            return CentredRMSProp(parameters, self.lr, settings.adam_eps, **decay)
        options: dict[str, Any] = decay | {"fused": True}
        if name == "sgd":
            return torch.optim.SGD(parameters, self.lr, settings.momentum, **options)
        options["capturable"] = self.lr.is_cuda and settings.cuda_graph
        adam = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
        return adam(parameters, self.lr, eps=settings.adam_eps, **options)

    def prepare(self) -> None:
        self._optimiser.zero_grad()

    def set_lr(self, lr: float) -> None:
        self.lr.fill_(lr)
        if self._is_own:
            self._optimiser.param_groups[0]["lr"] = lr

    def step(self) -> None:
        """Use up the gradients."""
        if self._settings.max_grad_norm:
            nn.utils.clip_grad_norm_(self._parameters.values(), self._settings.max_grad_norm)
        self._optimiser.step()
        for parameter in self._parameters.values():
            parameter.grad = None

    def state(self) -> Weights:
        held = {name: self._state.get(each, {}) for name, each in self._parameters.items()}
        if self._is_own:
            held[_GROUP] = {k: v for k, v in self._group.items() if isinstance(v, int | float)}
        state = {}
        for name, entries in held.items():
            for key, value in entries.items():
                if isinstance(value, Tensor):
                    state[f"{name}/{key}"] = to_numpy(value)
                elif isinstance(value, int | float):
                    state[f"{name}/{key}{_NUMBER}"] = np.array(value)
                elif value is not None:
                    raise TypeError(f"a checkpoint cannot hold its {key}, which is no tensor")
        return state

    def restore(self, state: Weights) -> None:
        self._group = _numbers(part_of(state, _GROUP))
        for name, parameter in self._parameters.items():
            if arrays := part_of(state, name):
                self._state[parameter] = _numbers(arrays) | {
                    key: self._beside(parameter, key, array)
                    for key, array in arrays.items()
                    if not key.endswith(_NUMBER)
                }

    def _beside(self, parameter: Tensor, key: str, array: np.ndarray) -> Tensor:
        """A fused kernel needs each moment laid out in memory as its parameter is."""
        if key == "step" and self._is_own:  # PyTorch's unfused optimisers count on the host
            return torch.tensor(array)
        if array.shape != parameter.shape:
            return torch.tensor(array).to(parameter.device)
        return torch.empty_like(parameter).copy_(torch.tensor(array))


def _numbers(arrays: Weights) -> dict[str, Any]:
    return {key[:-1]: array.item() for key, array in arrays.items() if key.endswith(_NUMBER)}
