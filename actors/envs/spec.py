"""Descriptions of an environment: plain data that any process can build it from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from replay.chunk import ObservationSpec

SIZE, STACK = 84, 4
PIXELS = ObservationSpec((SIZE, SIZE), "uint8", STACK)

# The classic Atari protocol.
FRAME_SKIP, NOOP_MAX, MAX_FRAMES = 4, 30, 108_000
STICKY, EVAL_EPSILON = 0.25, 0.001

DEFAULT_STEP_LIMIT = MAX_FRAMES // FRAME_SKIP  # for environments that set none


class EnvError(ValueError):
    """An environment that cannot be trained on, and why."""


@dataclass(frozen=True)
class EnvSpec:
    name: str  # as shown to people
    kind: Literal["atari", "lake", "gym", "factory"]
    id: str  # a ROM for Atari, otherwise what gymnasium.make takes
    pixels: bool = False
    step_limit: int | None = None  # None: the environment's own
    sticky: float = 0.0
    map: list[str] | None = None
    slippery: bool | None = None
    factory: Callable[[], Any] | None = field(default=None, compare=False)
    registration: Any = field(default=None, compare=False)  # for processes that lack the id

    @property
    def eval_epsilon(self) -> float:
        return EVAL_EPSILON if self.kind == "atari" else 0.0

    @property
    def protocol(self) -> str:
        """Everything besides the policy and the environment's name that a score depends on."""
        if self.kind == "atari":
            sticky = f"sticky actions {self.sticky:g}" if self.sticky else "no sticky actions"
            frames = (self.step_limit or DEFAULT_STEP_LIMIT) * FRAME_SKIP
            return (
                f"up to {NOOP_MAX} no-ops, {sticky}, all lives, unclipped, "
                f"epsilon {EVAL_EPSILON}, at most {frames:,} frames"
            )
        parts = ["greedy", f"at most {self.step_limit or DEFAULT_STEP_LIMIT:,} steps"]
        if self.slippery is not None:
            parts.append("slippery" if self.slippery else "not slippery")
        if self.map:
            parts.append("map " + "/".join(self.map))
        return ", ".join(parts)


@dataclass(frozen=True)
class Spaces:
    """What an environment turned out to show and take."""

    obs_spec: ObservationSpec
    actions: int
    states: int | None = None  # how many, where they are discrete

    @property
    def one_hot(self) -> bool:
        return self.obs_spec.shape == (self.states,)

    @property
    def shape(self) -> tuple[int, ...]:
        """An observation's shape: [stack, height, width] or [features]."""
        obs_spec = self.obs_spec
        return (obs_spec.stack, *obs_spec.shape) if obs_spec.stack > 1 else obs_spec.shape
