"""The learner's own copy of the newest frames, decoded, on its device."""

import torch
from torch import Tensor

from learner.accel import transfers
from replay.batch import Batches, most_samples
from replay.chunk import ObservationSpec


class FrameCache:
    """A ring of `slots` frames that stay, followed by those that the last reply brought for itself.

    Replies are loaded and trained on in their order, on one stream, so no slot is overwritten
    while a batch still points to it.
    """

    def __init__(
        self, obs_spec: ObservationSpec, slots: int, batch_size: int, device: torch.device
    ) -> None:
        self.slots, self._obs_spec = slots, obs_spec
        passing = most_samples(batch_size) * 2 * obs_spec.stack + 1
        self._bytes = torch.empty(
            (slots + passing, obs_spec.frame_bytes), dtype=torch.uint8, device=device
        )
        self._frames = self._bytes.view(getattr(torch, obs_spec.dtype))

    def load(self, batches: Batches) -> None:
        device = self._bytes.device
        for slot, chunk in batches.chunks:
            decoded = transfers.staging(
                (chunk.frames, self._obs_spec.frame_bytes), torch.uint8, device
            )
            chunk.unpack(range(chunk.frames), decoded.numpy())
            fitting = min(chunk.frames, self.slots - slot)
            self._bytes[slot : slot + fitting].copy_(decoded[:fitting], non_blocking=True)
            self._bytes[: chunk.frames - fitting].copy_(decoded[fitting:], non_blocking=True)
        passing = transfers.send(batches.frames, device).flatten(1)
        self._frames[self.slots : self.slots + len(passing)] = passing

    def stacks(self, indices: Tensor) -> Tensor:
        """[B, S] to observations [B, S, *frame], or [B, *frame] where S is 1."""
        frames = self._frames.index_select(0, indices.flatten())
        return frames.view(*indices.shape, *self._obs_spec.shape).squeeze(1)
