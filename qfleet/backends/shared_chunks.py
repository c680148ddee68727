"""Every learner's frame cache takes the same new chunks, so the replay serialises them once."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ray

from replay.batch import Batches
from replay.chunk import Chunk


@dataclass(frozen=True)
class _InObjectStore:
    slots: tuple[int, ...]
    ref: Any

    def __iter__(self) -> Iterator[tuple[int, Chunk]]:
        return zip(self.slots, ray.get(self.ref), strict=True)


class ChunkSharer:
    def __init__(self) -> None:
        # A learner is at most two replies behind another.
        self._recent = deque[tuple[tuple[Chunk, ...], Any]](maxlen=3)

    def __call__(self, batches: Batches) -> Batches:
        if not (placed := list(batches.chunks)):
            return batches
        slots, chunks = zip(*placed, strict=True)
        ref = next((ref for sent, ref in self._recent if sent == chunks), None)
        if ref is None:
            self._recent.append((chunks, ref := ray.put(chunks)))
        return batches._replace(chunks=_InObjectStore(slots, ref))
