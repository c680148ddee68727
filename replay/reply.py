"""Builds the replies for one consumer, with each frame sent and decoded once."""

import itertools

import numpy as np

from replay.batch import Batches
from replay.buffer import Buffer, Sample
from replay.cache_index import FrameCacheIndex
from replay.chunk import ObservationSpec


class ReplyEncoder:
    """`slots` is the size of the consumer's frame cache, which must get every reply in order."""

    def __init__(self, buffer: Buffer, obs_spec: ObservationSpec, slots: int = 0) -> None:
        self._buffer, self._obs_spec, self._index = buffer, obs_spec, FrameCacheIndex(slots)

    def encode(self, sample: Sample) -> Batches:
        chunks = self._index.admit(self._buffer.chunks_by_frame, self._buffer.frames_end)
        records = sample.records
        frames, (obs, next_obs) = self._stacks(records, sample.first_frames)
        action = records["action"].astype(np.int64)
        reward, discount = records["reward"].copy(), records["discount"].copy()
        return Batches(
            frames, obs, next_obs, action, reward, discount, sample.weight, sample.ids, chunks
        )

    def _stacks(
        self, records: np.ndarray, first_frames: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the frames that the consumer lacks, and indices into its cache [2, K, B, S]."""
        newest, span, age = first_frames + records["frame"], records["span"], records["age"]
        slots, stack = self._index.slots, self._obs_spec.stack
        newest, ages = np.stack([newest, newest + span]), np.stack([age, age + span])
        back = np.arange(stack - 1, -1, -1)
        indices = (newest % max(slots, 1))[..., None] - back

        # Most stacks are whole, and lie in the ring in one piece. The others are worked out.
        is_held = self._index.holds(newest) & self._index.holds(newest - back[0])
        other = np.nonzero(~(is_held & (ages >= back[0]) & (indices[..., 0] >= 0)))
        ages = ages[other][:, None]
        if self._obs_spec.repeats_first:
            back = np.minimum(back, ages)
        numbers, shown = newest[other][:, None] - back, back <= ages  # the others are zeros
        theirs = np.where(shown, numbers % max(slots, 1), slots)

        lacking = shown & ~self._index.holds(numbers)
        unique, where, inverse = np.unique(numbers[lacking], return_index=True, return_inverse=True)
        theirs[lacking] = slots + 1 + inverse
        indices[other] = theirs
        owners = np.broadcast_to(first_frames[other[1:]][:, None], numbers.shape)[lacking][where]
        return self._decode(owners, unique - owners), indices

    def _decode(self, owners: np.ndarray, places: np.ndarray) -> np.ndarray:
        """A frame of zeros, then those at these places of these chunks, which are in order."""
        obs_spec, indices = self._obs_spec, places.tolist()
        frames = np.empty((len(owners) + 1, obs_spec.frame_bytes), np.uint8)
        frames[0] = 0
        bounds = np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist()
        for start, stop in itertools.pairwise(bounds):
            chunk = self._buffer.chunks_by_frame[int(owners[start])]
            chunk.unpack(indices[start:stop], frames[start + 1 : stop + 1])
        return frames.view(obs_spec.dtype).reshape(-1, *obs_spec.shape)
