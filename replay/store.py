"""The replay role: a buffer behind a rate limit."""

from dataclasses import dataclass

from replay.batch import Batches, Feedback
from replay.buffer import Buffer, BufferState
from replay.chunk import Chunk, Layout
from replay.limiter import Limiter

_REPLY_BYTES = 24_000_000  # stays in the allocator's reused memory, and in most last-level caches
_REPLY_BATCHES = 32  # bounds how stale priorities get


@dataclass(frozen=True)
class ReplayStatus:
    steps: int = 0
    samples: int = 0
    transitions: int = 0
    nbytes: int = 0
    finished: bool = False


class Store:
    def __init__(self, limiter: Limiter, layout: Layout, seed: int) -> None:
        self.limiter = limiter
        self._buffer = Buffer(limiter.settings, layout, seed)
        batch_bytes = limiter.batch_size * 2 * layout.stack * layout.frame_bytes
        self._batches_per_reply = min(max(_REPLY_BYTES // batch_bytes, 1), _REPLY_BATCHES)

    def insert(self, chunk: Chunk) -> bool:
        """Take the chunk, or answer "not yet"."""
        if not self.limiter.may_insert():
            return False
        self._buffer.add(chunk)
        self.limiter.steps = self._buffer.end
        return True

    def sample(self) -> Batches | None:
        """The minibatches that are due, or None for "not yet"."""
        batches = min(self.limiter.batches_due(), self._batches_per_reply)
        if not batches:
            return None
        self.limiter.samples += batches * self.limiter.batch_size
        return self._buffer.sample(batches, self.limiter.batch_size)

    def update(self, feedback: Feedback) -> None:
        self._buffer.update(feedback)

    def status(self) -> ReplayStatus:
        limiter, buffer = self.limiter, self._buffer
        return ReplayStatus(
            limiter.steps, limiter.samples, len(buffer), buffer.nbytes, limiter.finished()
        )

    def state(self, since: int) -> BufferState:
        return self._buffer.state(since)

    def restore(self, state: BufferState, samples: int) -> None:
        """`samples` is the learner's count: batches that it never trained on are owed again."""
        self._buffer.restore(state)
        self.limiter.steps, self.limiter.samples = state.end, samples
