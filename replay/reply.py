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
        back = np.arange(self._obs_spec.stack - 1, -1, -1)
        ages = np.stack([age, age + span])[..., None]
        if self._obs_spec.repeats_first:
            back = np.minimum(back, ages)
        numbers = np.stack([newest, newest + span])[..., None] - back
        shown = back <= ages  # the others are zeros
        indices = np.where(shown, numbers % max(self._index.slots, 1), self._index.slots)

        lacking = shown & ~self._index.holds(numbers)
        unique, where, inverse = np.unique(numbers[lacking], return_index=True, return_inverse=True)
        indices[lacking] = self._index.slots + 1 + inverse
        owners = np.broadcast_to(first_frames[..., None], numbers.shape)[lacking][where]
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
