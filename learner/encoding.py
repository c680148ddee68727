"""The one description of what an environment shows and takes, as plain data.

Actors, the replay, the network, `act` and the export all follow it. A frame is one flat row: the
bytes of each picture, then floats for the features, the grids and the illegal actions.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from replay.chunk import ObservationSpec

SIZE = 84  # of a picture's sides in a frame
Kind = Literal["numbers", "bits", "categories", "grid", "picture", "text"]
Consumer = Literal["network", "encoder", "table"]  # the last two take one flat vector
MaskSource = Literal["observation", "info", "method"]
MASK_KEY = "action_mask"
MAX_ONE_HOT = 100_000  # states


@dataclass(frozen=True)
class Part:
    """A leaf of a gymnasium space."""

    kind: Kind
    path: tuple[str | int, ...]  # the keys and places that lead to it
    shape: tuple[int, ...]  # as the environment gives it
    dtype: str
    starts: tuple[int, ...] = ()  # categories: each entry's first value,
    sizes: tuple[int, ...] = ()  # and how many it has
    height_axis: int = 0  # grids and pictures: the width follows, and all other axes are channels
    # These come from what the environment showed at first, so two probes may differ in them.
    bounds: tuple[float, float] = field(default=(0, 255), compare=False)  # a picture's 0 and 255
    origin: tuple[float, ...] = field(default=(), compare=False)  # taken off, to fit float32

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @cached_property
    def entries(self) -> int:
        return math.prod(self.shape)

    @property
    def sides(self) -> tuple[int, ...]:
        return self.shape[self.height_axis : self.height_axis + 2]

    @property
    def channels(self) -> int:
        return self.entries // math.prod(self.sides)

    @property
    def planes(self) -> tuple[int, ...]:
        """Its shape as [channels before, height, width, channels after]."""
        before = math.prod(self.shape[: self.height_axis])
        return (before, *self.sides, self.channels // before)

    @property
    def width(self) -> int:
        """What it takes of a frame: bytes for a picture, and floats for the rest."""
        if self.kind == "picture":
            return self.channels * SIZE * SIZE
        return sum(self.sizes) if self.kind == "categories" else self.entries

    def read(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value


@dataclass(frozen=True)
class Encoding:
    parts: tuple[Part, ...]  # of an observation
    action_parts: tuple[Part, ...]  # categories, whose combinations are the network's actions
    stack: int = 1  # frames in an observation; an episode's first is repeated to fill it
    mask: MaskSource | None = None
    consumer: Consumer = "network"
    rendered: bool = False  # whether the observation is what `render` returns

    def of_kind(self, *kinds: Kind) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.kind in kinds)

    @cached_property
    def pictures(self) -> tuple[Part, ...]:
        return self.of_kind("picture")

    @cached_property
    def grids(self) -> tuple[Part, ...]:
        return self.of_kind("grid")

    @cached_property
    def features(self) -> tuple[Part, ...]:
        return self.of_kind("numbers", "bits", "categories")

    @cached_property
    def states(self) -> int | None:
        """How many observations there are, if all parts are categories."""
        if len(self.of_kind("categories", "text")) < len(self.parts):
            return None
        return math.prod(size for part in self.parts for size in part.sizes)

    @cached_property
    def one_hot(self) -> bool:
        """Whether the features are one row with an entry for each state."""
        entries = sum(part.entries for part in self.features)
        few = self.states is not None and self.states <= MAX_ONE_HOT
        return few and (entries == 1 or self.consumer != "network")

    @property
    def is_row(self) -> bool:
        """Whether a frame is just the environment's own vector, or its state's one-hot row."""
        part, *others = self.parts
        if others or part.path or part.origin or self.mask or self.stack > 1:
            return False
        if part.kind == "categories":
            return self.one_hot and not part.shape and not part.starts[0]
        return len(part.shape) == 1

    @cached_property
    def feature_width(self) -> int:
        if self.one_hot and self.states:
            return self.states
        return sum(part.width for part in self.features)

    @cached_property
    def picture_bytes(self) -> int:
        return sum(part.width for part in self.pictures)

    @cached_property
    def floats(self) -> int:
        grids = sum(part.width for part in self.grids)
        return self.feature_width + grids + (self.actions if self.mask else 0)

    @property
    def obs_spec(self) -> ObservationSpec:
        if self.pictures:
            size = self.picture_bytes + 4 * self.floats
            return ObservationSpec((size,), "uint8", self.stack, repeats_first=True)
        return ObservationSpec((self.floats,), "float32", self.stack, repeats_first=True)

    @cached_property
    def action_sizes(self) -> tuple[int, ...]:
        return tuple(size for part in self.action_parts for size in part.sizes)

    @cached_property
    def actions(self) -> int:
        return math.prod(self.action_sizes)

    def floats_of(self, frames: np.ndarray) -> np.ndarray:
        """A view of frames [..., frame] as [..., floats]."""
        return frames[..., self.picture_bytes :].view(np.float32)

    def legal(self, obs: np.ndarray) -> np.ndarray | None:
        """[B, actions], for observations [B, stack, frame]. None where all actions always are."""
        return self.floats_of(obs[:, -1])[:, -self.actions :] == 0 if self.mask else None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        def part(entry: dict[str, Any]) -> Part:
            return Part(**{k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()})  # type: ignore[arg-type]

        parts: Any = {key: tuple(map(part, fields[key])) for key in ("parts", "action_parts")}
        return cls(**fields | parts)
