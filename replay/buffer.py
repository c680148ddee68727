"""The replay buffer: a ring of transitions over a queue of compressed chunks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from replay.batch import Batches, Feedback
from replay.chunk import TRANSITION, Chunk, Layout
from replay.settings import ReplaySettings
from replay.sumtree import SumTree

INDEX_BYTES = TRANSITION.itemsize + 8 + 5  # a slot's record, its chunk's id, its share of the tree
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

    def __init__(self, settings: ReplaySettings, layout: Layout, seed: int) -> None:
        self._settings, self._layout = settings, layout
        self._rng = np.random.default_rng(seed)
        self.first = self.end = 0
        self._chunks: dict[int, Chunk] = {}  # oldest first
        self._chunk_bytes = 0
        self._records = np.zeros(settings.capacity, TRANSITION)
        self._chunk_ids = np.zeros(settings.capacity, np.int64)
        self._tree = SumTree(settings.capacity) if settings.priority_alpha else None
        self._top_priority = 1.0

    def __len__(self) -> int:
        return self.end - self.first

    @property
    def nbytes(self) -> int:
        """Memory in use. The index's pages are only taken as the ring first reaches them."""
        return self._chunk_bytes + INDEX_BYTES * min(self.end, self._settings.capacity)

    def add(self, chunk: Chunk) -> None:
        chunk_id, capacity = self.end, self._settings.capacity
        self._chunks[chunk_id] = chunk
        self._chunk_bytes += chunk.nbytes
        self.end += len(chunk)
        self.first = max(self.first, self.end - capacity)

        records = chunk.transitions[-capacity:]
        slots = self._slots(self.end - len(records), self.end)
        self._records[slots], self._chunk_ids[slots] = records, chunk_id
        if self._tree is not None:
            given = self._priority(records["error"])
            self._tree[slots] = np.where(np.isnan(given), self._top_priority, given)
        self._evict()

    def sample(self, batches: int, batch_size: int) -> Batches:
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
        frames, (obs, next_obs) = self._stacks(records, self._chunk_ids[ids % capacity])
        action = records["action"].astype(np.int64)
        reward, discount = records["reward"].copy(), records["discount"].copy()
        return Batches(frames, obs, next_obs, action, reward, discount, weight, ids)

    def update(self, feedback: Feedback) -> None:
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

    def _stacks(self, records: np.ndarray, chunk_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Decode each frame needed once. Returns them, and indices into them [2, K, B, S]."""
        layout, shift = self._layout, 24  # a frame's address is its chunk's id, then its index
        newest = (chunk_ids << shift) + records["frame"]
        span, age = records["span"].astype(np.int64), records["age"]
        back = np.arange(layout.stack - 1, -1, -1)
        addresses = np.stack([newest, newest + span])[..., None] - back
        addresses[back > np.stack([age, age + span])[..., None]] = -1  # padding
        unique, inverse = np.unique(np.append(addresses, -1), return_inverse=True)

        frames = np.empty((len(unique), layout.frame_bytes), np.uint8)
        frames[0] = 0
        owners, indices = unique >> shift, (unique & ((1 << shift) - 1)).tolist()
        starts = (np.flatnonzero(owners[1:] != owners[:-1]) + 1).tolist()
        for start, stop in zip(starts, [*starts[1:], len(unique)], strict=True):
            self._chunks[int(owners[start])].unpack(indices[start:stop], frames[start:stop])
        shaped = frames.view(layout.dtype).reshape(-1, *layout.shape)
        return shaped, inverse[:-1].reshape(addresses.shape)
