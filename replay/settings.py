"""The `replay` section of the settings."""

from pydantic import Field

from replay.section import Count, Section


class ReplaySettings(Section):
    capacity: Count = Field(1_000_000, ge=1)
    """Transitions held; the oldest leave first."""
    memory_gb: float | None = Field(None, gt=0)
    """Memory for the buffer, past which the oldest leave early. Unset: fitted to the machine."""
    warmup: Count = Field(4000, ge=0)
    """Steps collected before the first update."""
    ratio: float = Field(4.0, gt=0)
    """Samples trained on for each step after the warm-up."""
    slack: Count = Field(256, ge=0)
    """Steps by which the actors may run ahead of the ratio, and a chunk for each further actor."""
    n_step: int = Field(1, ge=1, le=100)
    """Rewards summed before the target bootstraps."""
    priority_alpha: float = Field(0.0, ge=0, le=1)
    """Sample in proportion to the absolute TD error to this power; 0 is uniform."""
    priority_beta: float = Field(0.4, ge=0, le=1)
    """Exponent of the importance weights that offset priorities."""
