"""The replay role: a buffer behind a rate limit."""

from collections import deque
from dataclasses import dataclass

from replay.batch import Batches, PriorityUpdate, most_batches
from replay.buffer import Buffer, BufferState
from replay.chunk import Chunk, Episode, ObservationSpec
from replay.limiter import Limiter
from replay.reply import ReplyEncoder

_REPLY_BYTES = 24_000_000  # stays in the allocator's reused memory, and in most last-level caches
_RECENT_EPISODES = 20_000  # more than end between two heartbeats


@dataclass(frozen=True)
class ReplayStatus:
    steps: int = 0
    episodes: int = 0
    samples: int = 0
    transitions: int = 0
    nbytes: int = 0
    finished: bool = False
    new_episodes: tuple[Episode, ...] = ()  # since the last status
    paused_at: int | None = None


class Store:
    def __init__(self, limiter: Limiter, obs_spec: ObservationSpec, seed: int) -> None:
        self.limiter = limiter
        self._buffer = Buffer(limiter.settings, seed)
        self._obs_spec = obs_spec
        self._new_episodes: list[Episode] = []
        self._recent_episodes: deque[Episode] = deque(maxlen=_RECENT_EPISODES)
        self._encoder: ReplyEncoder | None = None
        self._batch_bytes = limiter.batch_size * 2 * obs_spec.stack * obs_spec.frame_bytes  # lately

    def insert(self, chunk: Chunk) -> bool:
        """Take as much of the chunk as the budget allows, or answer "not yet"."""
        limiter = self.limiter
        if not limiter.may_insert():
            return False
        count = int(min(len(chunk), limiter.budget.steps - limiter.steps))
        if (left := limiter.budget.episodes - limiter.episodes) <= len(chunk.episodes):
            count = min(count, chunk.episodes[int(left) - 1].end)
        episodes = [
            each._replace(end=limiter.steps + each.end)
            for each in chunk.episodes
            if each.end <= count
        ]
        self._buffer.add(chunk.first(count))
        self._new_episodes += episodes
        self._recent_episodes += episodes
        limiter.steps, limiter.episodes = self._buffer.end, limiter.episodes + len(episodes)
        return True

    def has_full_reply(self) -> bool:
        """Or as much as the ratio will let it have."""
        limiter = self.limiter
        return limiter.batches_due() >= most_batches(limiter.batch_size) or not limiter.may_insert()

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
        episodes, self._new_episodes = tuple(self._new_episodes), []
        counts = limiter.steps, limiter.episodes, limiter.samples, len(buffer), buffer.nbytes
        return ReplayStatus(*counts, limiter.finished(), episodes, limiter.paused_at())

    def state(self, since: int) -> tuple[BufferState, int, list[Episode]]:
        """The buffer's, the count of episodes, and the last of them."""
        return self._buffer.state(since), self.limiter.episodes, list(self._recent_episodes)

    def restore(self, state: BufferState, episodes: int, samples: int) -> None:
        """`samples` is the learner's count: batches that it never trained on are owed again."""
        self._buffer.restore(state)
        limiter = self.limiter
        limiter.steps, limiter.episodes, limiter.samples = state.end, episodes, samples
        limiter.resumed_at = state.end
