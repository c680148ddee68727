"""The description of a network, from which any process builds it, and its weights as arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from learner.encoding import Encoding
from learner.settings import LearnerSettings

Weights = dict[str, np.ndarray]
QFunction = Callable[[np.ndarray], np.ndarray]  # from a batch of observations to [B, actions]

ILLEGAL = -1e30  # the Q-value of a masked action, where -inf would turn a product into NaN
GRID_FILTERS = 16
_ROUNDING = 1e-3


def part_of(state: Weights, prefix: str) -> Weights:
    """The arrays named `prefix/...`, without the prefix."""
    return {
        name.removeprefix(f"{prefix}/"): array
        for name, array in state.items()
        if name.startswith(f"{prefix}/")
    }


def table_weights(q_values: np.ndarray) -> Weights:
    """A table [states, actions] as the network that equals it on one-hot states."""
    return {"head.weight": np.ascontiguousarray(q_values.T, np.float32)}


def has_policy(state: Weights) -> bool:
    """Whether a trainer's state is worth acting with: it was trained, here or in another run."""
    return bool(state["updates"]) or "pretrained" in state


def policy_weights(state: Weights) -> Weights:
    """The weights to act with, from the state of a trainer or of a table."""
    return table_weights(state["q"]) if "q" in state else part_of(state, "acting")


class Shape(NamedTuple):
    convolutions: list[list[int]]  # filters, kernel, stride
    dense: list[int]


SHAPES = {
    "compact": Shape([[16, 4, 4], [32, 3, 2], [32, 2, 2]], [256, 256]),
    "small": Shape([[16, 4, 4], [32, 3, 2], [32, 3, 2]], [256]),
    "nature": Shape([[32, 8, 4], [64, 4, 2], [64, 3, 1]], [512]),  # Mnih et al. 2015
    "dqn2013": Shape([[16, 8, 4], [32, 4, 2]], [256]),  # Mnih et al. 2013
    "mlp": Shape([], [128, 128]),
    "linear": Shape([], []),
}
_NAMED_SHAPE = Shape([], [256])  # what follows one of `encoders.ENCODERS`


def takes_pixels(network: str) -> bool:
    return network not in SHAPES or bool(SHAPES[network].convolutions)


@dataclass(frozen=True)
class NetworkSpec:
    """Stored with every policy. It lists layers, not a name whose meaning could change."""

    obs_shape: list[int]  # [stack, *a frame's], or one frame's
    actions: int
    convolutions: list[list[int]] = field(default_factory=list)
    dense: list[int] = field(default_factory=list)
    layer_norm: bool = False
    dueling: bool = False
    bins: int = 1  # above 1, each Q-value is the mean of a histogram, or of quantiles
    max_value: float = 0.0
    states: bool = False  # whether an observation is one state's one-hot row
    custom: bool = False  # whether a user's `encoder` stands in for the convolutions
    named: str | None = None  # one of `encoders.ENCODERS`, which does likewise
    quantiles: bool = False
    noisy: bool = False
    bin_growth: float = 1.0
    elu_alpha: float = 1.0
    normalised: bool = False  # whether the head learns in units of its own
    encoding: Encoding | None = None  # None: a stack of grayscale pictures, or a row of features
    # Of a user's encoder: its name as a setting, and numbers that tell what it computes.
    encoder: str | None = field(default=None, compare=False)
    signature: list[float] | None = field(default=None, compare=False)

    @property
    def pixels(self) -> bool:
        return bool(self.encoding.pictures) if self.encoding else len(self.obs_shape) == 3

    @property
    def is_histogram(self) -> bool:
        return self.bins > 1 and not self.quantiles

    @property
    def is_table(self) -> bool:
        """Whether the network is a single matrix."""
        extras = self.dueling or self.custom or self.noisy or self.bins > 1
        is_row = self.encoding is None or (self.states and self.encoding.stack == 1)
        return is_row and not (self.pixels or self.dense or extras)

    def has_encoder_of(self, other: Self) -> bool:
        """Policies of format 1 have no signature, and can only be taken at their user's word."""
        if not (self.signature and other.signature):
            return True
        gap = np.linalg.norm(np.subtract(self.signature, other.signature))
        return bool(gap <= _ROUNDING * np.linalg.norm(self.signature))

    @classmethod
    def build(
        cls,
        settings: LearnerSettings,
        obs_shape: tuple[int, ...],
        actions: int,
        states: bool = False,
        encoding: Encoding | None = None,
    ) -> Self:
        shape, head = SHAPES.get(settings.network, _NAMED_SHAPE), settings.head_kind
        encoder = settings.encoder
        return cls(
            list(obs_shape),
            actions,
            [] if encoder else shape.convolutions,
            [settings.hidden or units for units in shape.dense],
            settings.layer_norm,
            settings.dueling,
            1 if head == "value" else settings.bins,
            settings.max_value,
            states,
            custom=encoder is not None,
            named=None if encoder or settings.network in SHAPES else settings.network,
            quantiles=head == "quantiles",
            noisy=settings.noisy,
            bin_growth=settings.bin_growth,
            elu_alpha=settings.elu_alpha,
            normalised=settings.normalise and bool(shape.dense) and head == "value",
            encoding=encoding,
            encoder=encoder,
        )
