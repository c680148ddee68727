"""Descriptions of an environment: plain data that any process can build it from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from actors.envs.literals import parse_literal
from learner.encoding import SIZE as SIZE
from learner.encoding import Encoding
from replay.chunk import ObservationSpec

STACK = 4
PIXELS = ObservationSpec((SIZE, SIZE), "uint8", STACK)

# The classic Atari protocol.
FRAME_SKIP, NOOP_MAX, MAX_FRAMES = 4, 30, 108_000
STICKY, EVAL_EPSILON = 0.25, 0.001

DEFAULT_STEP_LIMIT = MAX_FRAMES // FRAME_SKIP  # for environments that set none
_FAST, _SLOW = 1e-4, 0.1  # seconds a step, to the nearest power of ten


class EnvError(ValueError):
    """An environment that cannot be trained on, and why."""


@dataclass(frozen=True)
class EnvSpec:
    name: str  # as shown to people
    kind: Literal["atari", "lake", "gym", "factory"]
    id: str  # a ROM for Atari, a factory's identity, or what gymnasium.make takes
    pixels: bool = False
    step_limit: int | None = None  # None: the environment's own
    sticky: float = 0.0
    map: list[str] | None = None
    slippery: bool | None = None
    args: dict[str, str] = field(default_factory=dict)  # for its constructor, as Python literals
    wrappers: list[str] = field(default_factory=list)  # module:name, the innermost first
    encoding: Encoding | None = None  # None: plain frames
    # The rest is not stored: it is code, or each launch finds it out.
    isolated: bool = field(default=False, compare=False)  # whether each needs its own process
    step_seconds: float = field(default=0.0, compare=False)  # to the nearest power of ten
    info_keys: list[str] = field(default_factory=list, compare=False)  # whose numbers are logged
    factory: Callable[..., Any] | None = field(default=None, compare=False)
    registration: Any = field(default=None, compare=False)  # for processes that lack the id

    @property
    def arguments(self) -> dict[str, Any]:
        return {key: parse_literal(text) for key, text in self.args.items()}

    @property
    def is_slow(self) -> bool:
        return self.step_seconds >= _SLOW

    @property
    def known_seconds(self) -> float:
        """Of a step. All fast environments count as 0, so that a seed repeats on any machine."""
        return self.step_seconds if self.step_seconds > _FAST else 0.0

    def steps_in(self, seconds: float) -> int:
        """Of one environment."""
        return max(round(seconds / (self.known_seconds or _FAST)), 1)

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
        parts += [f"{key}={text}" for key, text in sorted(self.args.items())]
        return ", ".join([*parts, *self.wrappers])


@dataclass(frozen=True)
class Spaces:
    """What an environment turned out to show and take."""

    obs_spec: ObservationSpec
    actions: int
    states: int | None = None  # how many, where they are discrete
    encoding: Encoding | None = None

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        return cls(encoding.obs_spec, encoding.actions, encoding.states, encoding)

    @property
    def one_hot(self) -> bool:
        return self.encoding.one_hot if self.encoding else self.obs_spec.shape == (self.states,)

    @property
    def shape(self) -> tuple[int, ...]:
        """An observation's shape: [stack, *a frame's], or one frame's."""
        obs_spec = self.obs_spec
        return (obs_spec.stack, *obs_spec.shape) if obs_spec.stack > 1 else obs_spec.shape
