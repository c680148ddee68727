"""Descriptions of a network: plain data, enough to rebuild it around its weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from learner.settings import LearnerSettings

Weights = dict[str, np.ndarray]


def part_of(state: Weights, prefix: str) -> Weights:
    """The arrays named `prefix/...`, without the prefix."""
    return {
        name.removeprefix(f"{prefix}/"): array
        for name, array in state.items()
        if name.startswith(f"{prefix}/")
    }


class Shape(NamedTuple):
    convolutions: list[list[int]]  # filters, kernel, stride
    dense: list[int]


SHAPES = {
    "small": Shape([[16, 4, 4], [32, 3, 2], [32, 3, 2]], [256]),
    "nature": Shape([[32, 8, 4], [64, 4, 2], [64, 3, 1]], [512]),  # Mnih et al. 2015
    "dqn2013": Shape([[16, 8, 4], [32, 4, 2]], [256]),  # Mnih et al. 2013
    "mlp": Shape([], [128, 128]),
    "linear": Shape([], []),
}


@dataclass(frozen=True)
class NetworkSpec:
    """Stored with every policy. It lists layers, not a name whose meaning could change."""

    obs_shape: list[int]  # [stack, height, width] or [features]
    actions: int
    convolutions: list[list[int]] = field(default_factory=list)
    dense: list[int] = field(default_factory=list)
    layer_norm: bool = False
    dueling: bool = False
    bins: int = 1  # above 1, each Q-value is the mean of a histogram
    max_value: float = 0.0
    states: bool = False  # whether an observation is one state's one-hot row
    custom: bool = False  # whether a user's `encoder` stands in for the convolutions
    encoder: Callable[[], Any] | None = field(default=None, compare=False)

    @property
    def pixels(self) -> bool:
        return len(self.obs_shape) == 3

    @property
    def is_table(self) -> bool:
        """Whether the network is a single matrix."""
        return not (self.pixels or self.dense or self.dueling or self.custom or self.bins > 1)

    @classmethod
    def build(
        cls,
        settings: LearnerSettings,
        obs_shape: tuple[int, ...],
        actions: int,
        states: bool = False,
        encoder: Callable[[], Any] | None = None,
    ) -> Self:
        shape = SHAPES[settings.network]
        return cls(
            list(obs_shape),
            actions,
            [] if encoder else shape.convolutions,
            [settings.hidden or units for units in shape.dense],
            settings.layer_norm,
            settings.dueling,
            settings.bins if settings.loss == "hl-gauss" else 1,
            settings.max_value,
            states,
            encoder is not None,
            encoder,
        )
