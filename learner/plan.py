"""All that a trainer is built from, as plain data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from learner.settings import LearnerSettings
from learner.spec import NetworkSpec
from replay.chunk import ObservationSpec

if TYPE_CHECKING:
    from learner.group import Group
    from learner.trainer import Trainer


@dataclass(frozen=True)
class TrainerPlan:
    settings: LearnerSettings
    network: NetworkSpec
    obs_spec: ObservationSpec
    seed: int
    buffer_frames: int = 0  # about as many as the replay will ever hold
    cache_bytes: float = 0  # a GPU finds its own

    @property
    def cache_slots(self) -> int:
        """How many frames the learner keeps: all that there are, as far as it has room."""
        return min(self.buffer_frames, int(self.cache_bytes // self.obs_spec.frame_bytes))

    def start(self, device: str, threads: int, group: "Group | None" = None) -> "Trainer":
        from learner import starting  # imports torch, which the driver does without

        if device == "cuda":
            return starting.on_gpu(self, group)
        return starting.on_cpu(self, threads, group)
