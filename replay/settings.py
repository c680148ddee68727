"""The `replay` section of the settings."""

from pydantic import Field

from replay.section import Count, Section


class ReplaySettings(Section):
    capacity: Count = Field(default=1_000_000, ge=1)
    """Transitions held; the oldest leave first."""
    memory_gb: float | None = Field(default=None, gt=0)
    """Memory for the buffer, past which the oldest leave early. Unset: fitted to the machine."""
    warmup: Count = Field(default=4000, ge=0)
    """Steps collected before the first update."""
    ratio: float = Field(default=4.0, gt=0)
    """Samples trained on for each step after the warm-up."""
    slack: Count = Field(default=256, ge=0)
    """Steps by which the actors may run ahead of the ratio, and a chunk for each further actor."""
    n_step: int = Field(default=1, ge=1, le=100)
    """Rewards summed before the target bootstraps."""
    priority_alpha: float = Field(default=0.0, ge=0, le=1)
    """Sample in proportion to the absolute TD error to this power; 0 is uniform."""
    priority_beta: float = Field(default=0.4, ge=0, le=1)
    """Exponent of the importance weights that offset priorities."""
    priority_beta_steps: Count | None = Field(default=None, ge=1)
    """Steps over which that exponent rises in a line to 1. Unset: it stays."""

    def beta(self, steps: int) -> float:
        done = min(steps / self.priority_beta_steps, 1) if self.priority_beta_steps else 0
        return self.priority_beta + done * (1 - self.priority_beta)
