"""A user's auxiliary loss, which is added to the TD loss and may have weights of its own."""

import inspect
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from learner import own_code
from learner.networks import QNetwork

if TYPE_CHECKING:
    from learner.update import Batch

_INPUTS = ("batch", "features", "online", "target")


class AuxLoss(nn.Module):
    def __init__(self, name: str, network: QNetwork) -> None:
        """`name` is the loss itself if that takes a `batch`, and otherwise what makes it."""
        super().__init__()
        loss = own_code.load(name)
        if "batch" not in inspect.signature(loss).parameters:
            loss = loss(network.head.in_features, network.spec.actions)
        self.loss = loss
        self._wanted = list(inspect.signature(getattr(loss, "forward", loss)).parameters)
        self._wanted = [name for name in self._wanted if name in _INPUTS]

    def forward(
        self, batch: "Batch", features: Tensor, online: QNetwork, target: QNetwork
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The scalar to minimise, and the numbers to log, each spread over the batch."""
        inputs = dict(zip(_INPUTS, (batch, features, online, target), strict=True))
        given: Any = self.loss(**{name: inputs[name] for name in self._wanted})
        loss, own = given if isinstance(given, tuple) else (given, {})
        numbers = {"aux_loss": loss} | {f"aux/{name}": value for name, value in own.items()}
        return loss.mean(), {
            name: (
                value.detach().float().mean().expand(len(features))
                if isinstance(value, Tensor)
                else features.new_full(features.shape[:1], value)
            )
            for name, value in numbers.items()
        }
