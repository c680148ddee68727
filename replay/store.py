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
    def __init__(
        self, limiter: Limiter, obs_spec: ObservationSpec, seed: int, learners: int = 1
    ) -> None:
        self.limiter, self.learners = limiter, learners
        self._buffer = Buffer(limiter.settings, seed)
        self._obs_spec = obs_spec
        self._new_episodes: list[Episode] = []
        self._recent_episodes: deque[Episode] = deque(maxlen=_RECENT_EPISODES)
        self._encoders: dict[int, ReplyEncoder] = {}  # by the learner's rank, as are the replies
        self._replies = [deque[Batches]() for _ in range(learners)]
        self._most_batches = most_batches(limiter.batch_size // learners)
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

    def has_reply(self, rank: int = 0) -> bool:
        is_due = self.limiter.batches_due() and len(self._encoders) == self.learners
        return bool(self._replies[rank] or is_due)

    def has_full_reply(self, rank: int = 0) -> bool:
        """Or as much as the ratio will let it have."""
        limiter = self.limiter
        is_full = limiter.batches_due() >= self._most_batches
        return bool(self._replies[rank]) or is_full or not limiter.may_insert()

    def enrol(self, slots: int, rank: int = 0) -> None:
        """`slots` is the size of that learner's frame cache, the same at every call."""
        if rank not in self._encoders:
            self._encoders[rank] = ReplyEncoder(self._buffer, self._obs_spec, slots)

    def sample(self, slots: int = 0, travels: bool = False, rank: int = 0) -> Batches | None:
        """A learner's share of the minibatches that are due, or None for "not yet".

        A reply that `travels` is kept short while it has to bring many frames.
        """
        self.enrol(slots, rank)
        if not self.has_reply(rank):
            return None
        if not self._replies[rank]:
            self._draw(travels)
        return self._replies[rank].popleft()

    def _draw(self, travels: bool) -> None:
        """For all learners at once, so that they get the same minibatches in the same order."""
        size = self.limiter.batch_size
        count = min(self.limiter.batches_due(), self._most_batches)
        if travels:
            count = min(count, max(_REPLY_BYTES // self._batch_bytes, 1))
        self.limiter.samples += count * size
        for rank, share in enumerate(self._buffer.sample(count, size).split(self.learners)):
            self._replies[rank].append(self._encoders[rank].encode(share))
        self._batch_bytes = -(-max(each[-1].frames.nbytes for each in self._replies) // count)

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
