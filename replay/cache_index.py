"""Keeps track of which frames the learner holds, so that each is sent and decoded once."""

import numpy as np

from replay.chunk import Chunk

_MOST_FRAMES = 16_384  # older ones in a reply, so that a resumed learner catches up gradually


class FrameCacheIndex:
    """Frames are numbered as they came in. The learner holds those in [first, end), each in the
    slot of its number modulo `slots`."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._first = self._end = 0
        self._seen: int | None = None  # the buffer's end at the last call

    def admit(self, chunks: dict[int, Chunk], end: int) -> list[tuple[int, Chunk]]:
        """The chunks to send now, each with its first slot.

        `chunks` are the buffer's, by the number of their first frame, and reach up to `end`.
        """
        number, admitted = max(self._end, next(iter(chunks))), []
        while number < end - self.slots:  # newer frames would overwrite these
            number += chunks[number].frames
        if number > self._end:
            self._first = number
        new, self._seen = end - (self._seen or end), end
        last = min(end, number + new + _MOST_FRAMES)
        while number < last:
            admitted.append((number % self.slots, chunks[number]))
            number += chunks[number].frames
        self._first, self._end = max(self._first, number - self.slots), number
        return admitted

    def holds(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers >= self._first) & (numbers < self._end)
