"""The replay buffer: a ring of transitions over a queue of compressed chunks."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from replay.batch import PriorityUpdate
from replay.chunk import TRANSITION, Chunk
from replay.settings import ReplaySettings
from replay.sumtree import SumTree

INDEX_BYTES = TRANSITION.itemsize + 8 + 5  # a record, its chunk's place, its part of the tree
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


class Sample(NamedTuple):
    """K minibatches of B transitions, each field [K, B]."""

    ids: np.ndarray
    records: np.ndarray  # TRANSITION
    first_frames: np.ndarray  # the number of the first frame of each one's chunk
    weight: np.ndarray  # importance weights, at most 1

    def split(self, parts: int) -> list["Sample"]:
        """Each has its columns of every minibatch."""
        if parts == 1:
            return [self]
        fields = (np.split(field, parts, axis=1) for field in self)
        return [Sample(*map(np.ascontiguousarray, part)) for part in zip(*fields, strict=True)]


class Buffer:
    """Holds the transitions with ids in [first, end). An id is never used twice."""

    def __init__(self, settings: ReplaySettings, seed: int) -> None:
        self._settings = settings
        self._rng = np.random.default_rng(seed)
        self.first = self.end = 0
        self._chunks: dict[int, Chunk] = {}  # oldest first
        self.chunks_by_frame: dict[int, Chunk] = {}  # the same, by the number of their first frame
        self._chunk_bytes = self.frames_end = 0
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
        first_frame, capacity = self.frames_end, self._settings.capacity
        self._chunks[self.end] = self.chunks_by_frame[first_frame] = chunk
        self.frames_end += chunk.frames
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

    def sample(self, batches: int, batch_size: int) -> Sample:
        count, capacity = batches * batch_size, self._settings.capacity
        if self._tree is None:
            ids = self._rng.integers(self.first, self.end, count)
            weight = np.ones((batches, batch_size), np.float32)
        else:
            order = self._rng.permutation(count)
            strata = (np.arange(count) + self._rng.random(count)) / count
            slots = self._tree.find(strata)[order]
            ids = self.first + (slots - self.first) % capacity
            weight = self._tree[slots].reshape(batches, -1) ** -self._settings.beta(self.end)
            weight /= weight.max(axis=1, keepdims=True)

        drawn = ids.reshape(batches, batch_size)
        slots = drawn % capacity
        return Sample(drawn, self._records.take(slots), self._first_frames.take(slots), weight)

    def update(self, update: PriorityUpdate) -> None:
        """Set new priorities, except for transitions that have left since they were drawn."""
        held = update.ids >= self.first
        if self._tree is not None and held.any():
            priorities = self._priority(update.errors[held])
            self._tree[update.ids[held] % self._settings.capacity] = priorities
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
            del self.chunks_by_frame[next(iter(self.chunks_by_frame))]
