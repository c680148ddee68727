"""The replay role: a buffer behind a rate limit."""

from dataclasses import dataclass

from replay.batch import Batches, PriorityUpdate, most_batches
from replay.buffer import Buffer, BufferState
from replay.chunk import Chunk, ObservationSpec
from replay.limiter import Limiter
from replay.reply import ReplyEncoder

_REPLY_BYTES = 24_000_000  # stays in the allocator's reused memory, and in most last-level caches


@dataclass(frozen=True)
class ReplayStatus:
    steps: int = 0
    samples: int = 0
    transitions: int = 0
    nbytes: int = 0
    finished: bool = False


class Store:
    def __init__(self, limiter: Limiter, obs_spec: ObservationSpec, seed: int) -> None:
        self.limiter = limiter
        self._buffer = Buffer(limiter.settings, seed)
        self._obs_spec = obs_spec
        self._encoder: ReplyEncoder | None = None
        self._batch_bytes = limiter.batch_size * 2 * obs_spec.stack * obs_spec.frame_bytes  # lately

    def insert(self, chunk: Chunk) -> bool:
        """Take the chunk, or answer "not yet"."""
        if not self.limiter.may_insert():
            return False
        self._buffer.add(chunk)
        self.limiter.steps = self._buffer.end
        return True

    def sample(self, slots: int = 0, travels: bool = False) -> Batches | None:
        """The minibatches that are due, or None for "not yet".

        `slots` is the size of the learner's frame cache, the same at every call. A reply that
        `travels` is kept short while it has to bring many frames.
        """
        size = self.limiter.batch_size
        count = min(self.limiter.batches_due(), most_batches(size))
        if travels:
            count = min(count, max(_REPLY_BYTES // self._batch_bytes, 1))
        if not count:
            return None
        self._encoder = self._encoder or ReplyEncoder(self._buffer, self._obs_spec, slots)
        self.limiter.samples += count * size
        batches = self._encoder.encode(self._buffer.sample(count, size))
        self._batch_bytes = -(-batches.frames.nbytes // count)
        return batches

    def update(self, update: PriorityUpdate) -> None:
        self._buffer.update(update)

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
