"""The replay as a Ray actor. It also passes the learner's newest weights on to the actors."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from replay.batch import Batches, PriorityUpdate
from replay.buffer import BufferState
from replay.chunk import Chunk, Episode, Page, paged
from replay.store import ReplayStatus, Store

_PATIENCE = 0.25  # seconds that a call may wait for the other side before "not yet"
_GATHERING = 0.02  # for a short reply to fill, since each costs a call with each learner


class Published(NamedTuple):
    """A reference to weights in the object store. Only their users fetch them."""

    version: int
    ref: Any


class InsertReply(NamedTuple):
    accepted: bool
    has_room: bool  # whether the next chunk would be too
    steps: int
    weights: Published | None


class ReplayService:
    """Calls that have to wait yield to the others, so the actor itself never blocks."""

    def __init__(
        self,
        make_store: Callable[[], Store],
        has_policy: bool = False,
        pack: Callable[[Batches], Batches] | None = None,
    ) -> None:
        """With `has_policy`, the learner will soon publish weights that are worth waiting for.

        `pack` prepares a reply for its way.
        """
        self._store, self._pack = make_store(), pack
        self._staged: dict[int, Chunk] = {}
        self._pages: Iterator[Page] = iter(())
        self._weights: Published | None = None
        self._changed = asyncio.Event()
        self._busy = 0.0
        self._has_policy = has_policy

    async def insert(self, chunk: Chunk) -> InsertReply:
        await self._wait_for(self._store.limiter.may_insert)
        with self._working():
            accepted = self._store.insert(chunk)
        limiter = self._store.limiter
        return InsertReply(accepted, limiter.may_insert(), limiter.steps, self._weights)

    async def sample(
        self, slots: int, updates: list[PriorityUpdate], weights: Published | None, rank: int = 0
    ) -> Batches | None:
        self._weights = weights or self._weights
        with self._working():
            self._store.enrol(slots, rank)
            for each in updates:
                self._store.update(each)
        await self._wait_for(lambda: self._store.has_reply(rank))
        gathering = min(_GATHERING * self._store.learners, _PATIENCE)
        await self._wait_for(lambda: self._store.has_full_reply(rank), gathering)
        with self._working():
            batches = self._store.sample(slots, travels=True, rank=rank)
            return self._pack(batches) if batches and self._pack else batches

    async def handshake(self) -> InsertReply:
        """What an actor needs to know before its first chunk."""
        while self._has_policy and self._weights is None:
            await asyncio.sleep(0.02)
        return InsertReply(False, False, self._store.limiter.steps, self._weights)

    async def status(self) -> tuple[ReplayStatus, float]:
        """The status, and the seconds spent working since the last call."""
        busy, self._busy = self._busy, 0.0
        return self._store.status(), busy

    async def state(self, since: int) -> tuple[BufferState, int, list[Episode]]:
        """Its chunks follow from `next_page`, even those that the buffer drops meanwhile."""
        state, episodes, recent = self._store.state(since)
        self._pages = paged(state.chunks)
        return dataclasses.replace(state, chunks={}), episodes, recent

    async def resume(self) -> None:
        with self._working():
            self._store.limiter.resume()

    async def next_page(self) -> Page | None:
        return next(self._pages, None)

    async def stage(self, page: Page) -> None:
        """Take saved chunks, for `restore`."""
        self._staged |= page

    async def restore(self, state: BufferState, episodes: int, samples: int) -> None:
        chunks, self._staged = self._staged, {}
        self._store.restore(dataclasses.replace(state, chunks=chunks), episodes, samples)

    async def _wait_for(self, ready: Callable[[], object], seconds: float = _PATIENCE) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not ready():
                    self._changed.clear()
                    await self._changed.wait()

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._busy += time.perf_counter() - started
        self._changed.set()
