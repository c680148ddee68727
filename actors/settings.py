"""The `actor` and `lake` sections of the settings."""

from pydantic import Field

from replay.section import Count, Section


class ActorSettings(Section):
    envs: int = Field(default=16, ge=1, le=1024)
    """Environments that each actor steps together."""
    chunk_steps: int = Field(default=64, ge=1, le=4096)
    """Steps of each environment in one message to the replay. Several actors divide it, to 24."""
    epsilon_start: float = Field(default=1.0, ge=0, le=1)
    """Probability of a random action at the first step."""
    epsilon_end: float = Field(default=0.01, ge=0, le=1)
    """Probability of a random action once the decay is over."""
    epsilon_steps: Count = Field(default=30_000, ge=1)
    """Steps, of all actors together, over which epsilon falls in a line."""
    epsilon_ladder: bool = False
    """Give each actor its own fixed epsilon, from 0.4 down to 0.4^8, instead of the decay."""
    epsilon_hold: int = Field(default=1, ge=1, le=100_000)
    """εz-greedy: hold a random action for up to this many steps. Epsilon stays their share."""
    temperature: float = Field(default=0.0, ge=0)
    """Draw the other actions from the softmax of Q / this. 0 takes the best."""
    temperature_steps: Count = Field(default=300_000, ge=1)
    """Steps over which the temperature falls in a line to 0."""
    priorities: bool = False
    """Actors set the first priorities from their own TD errors."""
    clip_rewards: bool = False
    """Learn from the sign of each reward. Scores are never clipped."""
    life_ends_target: bool = False
    """A lost Atari life ends the target, though not the episode."""


class LakeSettings(Section):
    rows: str | None = None
    """The lake itself, as in SFF/FHF/FFG; `map` fills this in. Unset: gymnasium's."""
    slippery: bool | None = None
    """Whether a move goes sideways two times in three. Unset: it does."""
    hole_penalty: float = Field(default=0.0, ge=0)
    """Taken off the reward for falling into a hole, for learning only."""
