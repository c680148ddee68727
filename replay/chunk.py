"""A chunk: compressed frames and the transitions that point into them.

A chunk holds one lane of consecutive frames for each of an actor's environments, with the frames
before and after that its transitions need. So it is inserted, evicted and saved alone, and it
never changes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import lz4.block
import numpy as np

_PAGE_BYTES = 16_000_000
TRANSITION = np.dtype(
    [
        ("frame", "<i4"),  # index in the chunk of the observation's newest frame
        ("action", "<i4"),
        ("reward", "<f4"),  # discounted sum over the span
        ("discount", "<f4"),  # factor of the bootstrap value: gamma ** span, or 0
        ("error", "<f4"),  # the actor's |TD error|, or NaN where it gives none
        ("span", "u1"),  # steps to the observation that the target bootstraps from
        ("age", "u1"),  # earlier frames of this episode in the stack; the rest are padding
    ]
)


@dataclass(frozen=True)
class ObservationSpec:
    """What an observation is made of: `stack` frames, oldest first."""

    shape: tuple[int, ...]
    dtype: str
    stack: int
    repeats_first: bool = False  # whether an episode's first frame pads its stack, or zeros do

    @property
    def frame_bytes(self) -> int:
        return int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize


class Episode(NamedTuple):
    episode_return: float  # unclipped, over all lives
    length: int
    # How many transitions complete it: of its chunk's in the order of play, and once that is in
    # the replay, of the run's.
    end: int = 0
    info: tuple[tuple[str, float], ...] = ()  # numbers that the user asked for


@dataclass(frozen=True, slots=True)
class Chunk:
    """It holds no array, so a stored chunk pins nothing in Ray's object store."""

    lane_length: int
    records: bytes  # TRANSITION [N]
    offsets: bytes  # uint32 [frames + 1], into payload
    payload: bytes  # LZ4 blocks: each lane's first frame, then the others XORed with it
    episodes: tuple[Episode, ...] = ()  # that end in it; the replay counts them and keeps none

    @classmethod
    def pack(cls, lanes: np.ndarray, transitions: np.ndarray) -> Self:
        """Compress `lanes`, uint8 [lanes, length, frame bytes]."""
        blocks = []
        for lane in lanes:
            blocks.append(lz4.block.compress(lane[0]))
            blocks.extend(map(lz4.block.compress, lane[1:] ^ lane[0]))
        offsets = np.cumsum([0, *map(len, blocks)], dtype=np.uint32)
        return cls(lanes.shape[1], transitions.tobytes(), offsets.tobytes(), b"".join(blocks))

    def unpack(self, indices: Iterable[int], out: np.ndarray) -> None:
        """Decode the frames at ascending `indices` into `out`, uint8 [N, frame bytes]."""
        offsets, payload = memoryview(self.offsets).cast("I"), self.payload

        def block(index: int) -> np.ndarray:
            data = lz4.block.decompress(payload[offsets[index] : offsets[index + 1]])
            return np.frombuffer(data, np.uint8)

        lane_end = 0
        for index, frame in zip(indices, out, strict=True):
            if index >= lane_end:
                lane_start = index - index % self.lane_length
                lane_end, key = lane_start + self.lane_length, block(lane_start)
            if index == lane_start:
                frame[:] = key
            else:
                np.bitwise_xor(block(index), key, frame)

    def first(self, count: int) -> "Chunk":
        """With only the transitions that were played first, and no episodes."""
        records = self.records
        if count < len(self):
            order = np.argsort(self.transitions["frame"] % self.lane_length, kind="stable")
            records = self.transitions[order[:count]].tobytes()
        return Chunk(self.lane_length, records, self.offsets, self.payload)

    @property
    def transitions(self) -> np.ndarray:
        return np.frombuffer(self.records, TRANSITION)

    @property
    def frames(self) -> int:
        return len(self.offsets) // 4 - 1

    @property
    def nbytes(self) -> int:
        python_objects = 300
        return len(self.records) + len(self.offsets) + len(self.payload) + python_objects

    def __len__(self) -> int:
        return len(self.records) // TRANSITION.itemsize


Page = dict[int, Chunk]  # by the id of their first transition


def paged(chunks: dict[int, Chunk]) -> Iterator[Page]:
    """A few at a time, so that no message or file has to hold them all."""
    page, size = {}, 0
    for key, chunk in chunks.items():
        page[key], size = chunk, size + chunk.nbytes
        if size >= _PAGE_BYTES:
            yield page
            page, size = {}, 0
    if page:
        yield page
