"""The replay buffer: a ring of transitions over a queue of compressed chunks."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from replay.batch import Batches, PriorityUpdate
from replay.cache_index import FrameCacheIndex
from replay.chunk import TRANSITION, Chunk, ObservationSpec
from replay.settings import ReplaySettings
from replay.sumtree import SumTree

INDEX_BYTES = (
    TRANSITION.itemsize + 8 + 5
)  # a slot's record, its chunk's place, its part of the tree
_ERROR_FLOOR = 1e-3  # keeps every transition drawable
_TOP_DECAY = 0.99  # lets the priority of new transitions follow the errors down


@dataclass(frozen=True)
class BufferState:
    """A buffer's content. `chunks` may leave out those that the holder has already."""

    first: int
    end: int
    top_priority: float
    rng: dict[str, Any]
    priorities: np.ndarray  # float32 [end - first]; empty under uniform sampling
    chunks: dict[int, Chunk]  # by the id of their first transition
    nbytes: int = 0


class Buffer:
    """Holds the transitions with ids in [first, end). An id is never used twice."""

    def __init__(self, settings: ReplaySettings, obs_spec: ObservationSpec, seed: int) -> None:
        self._settings, self._obs_spec = settings, obs_spec
        self._rng = np.random.default_rng(seed)
        self.first = self.end = 0
        self._chunks: dict[int, Chunk] = {}  # oldest first
        self._by_frame: dict[int, Chunk] = {}  # the same, by the number of their first frame
        self._chunk_bytes = self._frames_end = 0
        self._records = np.zeros(settings.capacity, TRANSITION)
        self._first_frames = np.zeros(settings.capacity, np.int64)
        self._tree = SumTree(settings.capacity) if settings.priority_alpha else None
        self._top_priority = 1.0

    def __len__(self) -> int:
        return self.end - self.first

    @property
    def nbytes(self) -> int:
        """Memory in use. The index's pages are only taken as the ring first reaches them."""
        return self._chunk_bytes + INDEX_BYTES * min(self.end, self._settings.capacity)

    def add(self, chunk: Chunk) -> None:
        first_frame, capacity = self._frames_end, self._settings.capacity
        self._chunks[self.end] = self._by_frame[first_frame] = chunk
        self._frames_end += chunk.frames
        self._chunk_bytes += chunk.nbytes
        self.end += len(chunk)
        self.first = max(self.first, self.end - capacity)

        records = chunk.transitions[-capacity:]
        slots = self._slots(self.end - len(records), self.end)
        self._records[slots], self._first_frames[slots] = records, first_frame
        if self._tree is not None:
            given = self._priority(records["error"])
            self._tree[slots] = np.where(np.isnan(given), self._top_priority, given)
        self._evict()

    def sample(
        self, batches: int, batch_size: int, cache_index: FrameCacheIndex | None = None
    ) -> Batches:
        """Without a cache_index of what the learner holds, the reply brings all its frames."""
        cache_index = cache_index or FrameCacheIndex(0)
        chunks = cache_index.admit(self._by_frame, self._frames_end)
        count, capacity = batches * batch_size, self._settings.capacity
        if self._tree is None:
            ids = self._rng.integers(self.first, self.end, count)
            weight = np.ones((batches, batch_size), np.float32)
        else:
            strata = (self._rng.permutation(count) + self._rng.random(count)) / count
            slots = self._tree.find(strata)
            ids = self.first + (slots - self.first) % capacity
            weight = self._tree[slots].reshape(batches, -1) ** -self._settings.priority_beta
            weight /= weight.max(axis=1, keepdims=True)

        ids = ids.reshape(batches, batch_size)
        records = self._records[ids % capacity]
        frames, (obs, next_obs) = self._stacks(
            records, self._first_frames[ids % capacity], cache_index
        )
        action = records["action"].astype(np.int64)
        reward, discount = records["reward"].copy(), records["discount"].copy()
        return Batches(frames, obs, next_obs, action, reward, discount, weight, ids, chunks)

    def update(self, feedback: PriorityUpdate) -> None:
        """Set new priorities, except for transitions that have left since they were drawn."""
        held = feedback.ids >= self.first
        if self._tree is not None and held.any():
            priorities = self._priority(feedback.errors[held])
            self._tree[feedback.ids[held] % self._settings.capacity] = priorities
            self._top_priority = max(self._top_priority * _TOP_DECAY, float(priorities.max()))

    def state(self, since: int = 0) -> BufferState:
        """The content, with only the chunks from id `since` on."""
        priorities = np.zeros(0, np.float32)
        if self._tree is not None:
            priorities = self._tree[self._slots(self.first, self.end)]
        chunks = {key: chunk for key, chunk in self._chunks.items() if key >= since}
        rng = dict(self._rng.bit_generator.state)
        return BufferState(
            self.first, self.end, self._top_priority, rng, priorities, chunks, self.nbytes
        )

    def restore(self, state: BufferState) -> None:
        """Fill an empty buffer. If it is smaller than the one saved, the newest are kept."""
        self.first = self.end = min(state.chunks, default=state.end)
        for chunk in state.chunks.values():
            self.add(chunk)
        self._drop_before(state.first)
        if self._tree is not None and len(self):
            self._tree[self._slots(self.first, self.end)] = state.priorities[-len(self) :]
        self._top_priority = state.top_priority
        self._rng.bit_generator.state = state.rng

    def _slots(self, first: int, end: int) -> np.ndarray:
        return np.arange(first, end) % self._settings.capacity

    def _priority(self, errors: np.ndarray) -> np.ndarray:
        return (errors + _ERROR_FLOOR) ** self._settings.priority_alpha

    def _drop_before(self, first: int) -> None:
        if first > self.first:
            if self._tree is not None:
                self._tree[self._slots(self.first, first)] = 0.0
            self.first = first

    def _evict(self) -> None:
        """Free the chunks that nothing points to, and more while memory is over its budget."""
        budget = (self._settings.memory_gb or np.inf) * 1e9
        while len(self._chunks) > 1:
            chunk_id = next(iter(self._chunks))
            chunk_end = chunk_id + len(self._chunks[chunk_id])
            if chunk_end > self.first and self.nbytes <= budget:
                break
            self._drop_before(chunk_end)
            self._chunk_bytes -= self._chunks.pop(chunk_id).nbytes
            del self._by_frame[next(iter(self._by_frame))]

    def _stacks(
        self, records: np.ndarray, first_frames: np.ndarray, cache_index: FrameCacheIndex
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the frames that the learner lacks, and indices into its cache [2, K, B, S]."""
        newest, span, age = first_frames + records["frame"], records["span"], records["age"]
        back = np.arange(self._obs_spec.stack - 1, -1, -1)
        numbers = np.stack([newest, newest + span])[..., None] - back
        shown = back <= np.stack([age, age + span])[..., None]  # the others are padding
        indices = np.where(shown, numbers % max(cache_index.slots, 1), cache_index.slots)

        lacking = shown & ~cache_index.holds(numbers)
        unique, where, inverse = np.unique(numbers[lacking], return_index=True, return_inverse=True)
        indices[lacking] = cache_index.slots + 1 + inverse
        owners = np.broadcast_to(first_frames[..., None], numbers.shape)[lacking][where]
        return self._decode(owners, unique - owners), indices

    def _decode(self, owners: np.ndarray, places: np.ndarray) -> np.ndarray:
        """A frame of zeros, then those at these places of these chunks, which are in order."""
        obs_spec, indices = self._obs_spec, places.tolist()
        frames = np.empty((len(owners) + 1, obs_spec.frame_bytes), np.uint8)
        frames[0] = 0
        bounds = np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist()
        for start, stop in itertools.pairwise(bounds):
            chunk = self._by_frame[int(owners[start])]
            chunk.unpack(indices[start:stop], frames[start + 1 : stop + 1])
        return frames.view(obs_spec.dtype).reshape(-1, *obs_spec.shape)
