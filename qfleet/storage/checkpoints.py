"""Checkpoints: a state file each, over files of replay chunks that they share.

Chunks never change, so a checkpoint writes only the new ones. Every file is safetensors, and ends
its name with the CRC-32 of its bytes. The state file is written last, and names the others.
"""

import dataclasses
import itertools
import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from learner.spec import Weights, part_of
from qfleet.errors import QfleetError
from qfleet.results import Progress
from qfleet.storage.outputs import write_atomically
from qfleet.storage.run_dir import FORMAT, check_format
from replay.buffer import BufferState
from replay.chunk import Chunk, Episode, Page, paged

_KEPT = 2


class _Damaged(Exception):
    pass


@dataclass(frozen=True)
class Snapshot:
    """The roles' part of a checkpoint."""

    learner: Weights
    buffer: BufferState | None  # a table has no replay
    episodes: int = 0
    recent_episodes: Sequence[Episode] = ()  # the driver may not have heard of them all
    pages: Iterable[Page] = ()  # chunks that `buffer` leaves out, fetched as they are written

    @property
    def progress(self) -> Progress:
        updates, samples = (int(self.learner[name]) for name in ("updates", "samples"))
        if buffer := self.buffer:
            held = buffer.end - buffer.first
            return Progress(buffer.end, updates, samples, self.episodes, held, buffer.nbytes)
        return Progress(updates, updates, samples, self.episodes)  # a table has an update a step

    def without_chunks(self) -> "Snapshot":
        buffer = self.buffer and dataclasses.replace(self.buffer, chunks={})
        return dataclasses.replace(self, buffer=buffer, recent_episodes=(), pages=())


@dataclass(frozen=True)
class Checkpoint:
    snapshot: Snapshot
    driver: dict[str, Any] = field(default_factory=dict)  # the driver's own state, as JSON
    best: Weights = field(default_factory=dict)  # the best policy's


class _Kept(NamedTuple):
    steps: int
    state: str  # the name of its state file
    chunk_files: dict[str, int]  # by name, the id after the last transition of each


class Checkpoints:
    def __init__(
        self, folder: Path, write: Callable[[Path, bytes], None] = write_atomically
    ) -> None:
        self._folder, self._write_file = folder, write
        self._kept: list[_Kept] = []  # oldest first

    @property
    def saved_until(self) -> int:
        """The id of the first chunk that no file holds. Files that were deleted are saved anew."""
        files = self._kept[-1].chunk_files if self._kept else {}
        whole = all((self._folder / name).exists() for name in files)
        return max(files.values(), default=0) if whole else 0

    def save(self, checkpoint: Checkpoint) -> None:
        """One at the step of the last takes its place, so that an earlier step is kept too."""
        snapshot, last = checkpoint.snapshot, self._kept[-1] if self._kept else None
        buffer, steps = snapshot.buffer, snapshot.progress.steps
        tensors = {f"learner/{name}": array for name, array in snapshot.learner.items()}
        tensors |= {f"best/{name}": array for name, array in checkpoint.best.items()}
        progress = checkpoint.driver | {
            "tally": checkpoint.driver.get("tally", {}) | {"episodes": snapshot.episodes},
            "totals": {"steps": steps, "replay_bytes": snapshot.progress.replay_bytes},
        }
        header: dict[str, Any] = {"format": FORMAT, "progress": progress, "buffer": None}
        files = {}
        if buffer:
            new, written = buffer.end, {}
            for page in itertools.chain(paged(buffer.chunks), snapshot.pages):
                new, end = min(new, *page), max(page) + len(page[max(page)])
                written[self._write(f"replay-{min(page):012}", _join(page))] = end
            earlier = last.chunk_files if last else {}
            files = {name: end for name, end in earlier.items() if buffer.first < end <= new}
            files |= written
            tensors["priorities"] = buffer.priorities
            fields = ("first", "end", "top_priority", "rng")
            header["buffer"] = {name: getattr(buffer, name) for name in fields}
        header["chunk_files"] = files
        tensors["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

        states = self._states()
        number = int(states[0].name.split("-")[1]) + 1 if states else 1
        saved = _Kept(steps, self._write(f"state-{number:08}", tensors), files)
        if last and last.steps == steps:
            self._kept[-1] = saved
            if last.state != saved.state:
                (self._folder / last.state).unlink(missing_ok=True)
            return
        self._kept = [*self._kept, saved][-_KEPT:]
        needed = {name for kept in self._kept for name in (kept.state, *kept.chunk_files)}
        for path in (*self._folder.glob("state-*"), *self._folder.glob("replay-*")):
            if path.name not in needed:
                path.unlink()

    def load(self, tell: Callable[[str], None]) -> Checkpoint | None:
        """The newest whole checkpoint, or None if none was ever written."""
        self._kept, states = [], self._states()
        for path in states:
            try:
                return self._load(path)
            except _Damaged as damaged:
                tell(
                    f"Checkpoint file {damaged} is damaged; falling back to the checkpoint before."
                )
        for path in states:  # an old file of chunks, which all checkpoints share, is damaged
            try:
                checkpoint = self._load(path, salvage=True)
            except _Damaged:
                continue
            tell(f"No checkpoint is whole: {path.name} goes on without its older replay.")
            return checkpoint
        if states:
            raise QfleetError(
                f"every checkpoint in {self._folder} is damaged. The run's policies still load; "
                "use another --run-dir to train anew."
            )
        return None

    def _load(self, path: Path, salvage: bool = False) -> Checkpoint:
        tensors = self._read(path.name)
        header = json.loads(tensors["header"].tobytes())
        check_format(header["format"], path)
        chunks: dict[int, Chunk] = {}
        files: dict[str, int] = {}
        for name, end in header["chunk_files"].items():
            try:
                chunks |= _split(self._read(name))
                files[name] = end
            except _Damaged:
                if not salvage:
                    raise
                chunks, files = {}, {}
        progress, buffer = header["progress"], None
        if header["buffer"]:
            first = max(header["buffer"]["first"], min(chunks, default=header["buffer"]["end"]))
            buffer = BufferState(
                **header["buffer"] | {"first": first},
                priorities=tensors["priorities"],
                chunks=chunks,
                nbytes=progress["totals"]["replay_bytes"],
            )
        snapshot = Snapshot(part_of(tensors, "learner"), buffer, progress["tally"]["episodes"])
        self._kept = [_Kept(snapshot.progress.steps, path.name, files)]
        return Checkpoint(snapshot, progress, part_of(tensors, "best"))

    def _states(self) -> list[Path]:
        """Newest first."""
        return sorted(self._folder.glob(f"state-{'[0-9]' * 8}-*.safetensors"), reverse=True)

    def _write(self, stem: str, tensors: Weights) -> str:
        data = safetensors.numpy.save(tensors)
        name = f"{stem}-{zlib.crc32(data):08x}.safetensors"
        self._write_file(self._folder / name, data)
        return name

    def _read(self, name: str) -> Weights:
        try:
            data = (self._folder / name).read_bytes()
        except FileNotFoundError:
            raise _Damaged(name) from None
        if not name.endswith(f"-{zlib.crc32(data):08x}.safetensors"):
            raise _Damaged(name)
        return safetensors.numpy.load(data)


def _join(chunks: dict[int, Chunk]) -> Weights:
    parts = [(chunk.records, chunk.offsets, chunk.payload) for chunk in chunks.values()]
    return {
        "ids": np.array(list(chunks), np.int64),
        "lane_lengths": np.array([chunk.lane_length for chunk in chunks.values()], np.int64),
        "sizes": np.array([[len(part) for part in three] for three in parts], np.int64),
        "data": np.frombuffer(b"".join(part for three in parts for part in three), np.uint8),
    }


def _split(tensors: Weights) -> dict[int, Chunk]:
    parts = [part.tobytes() for part in np.split(tensors["data"], tensors["sizes"].cumsum()[:-1])]
    chunks = map(Chunk, tensors["lane_lengths"].tolist(), parts[::3], parts[1::3], parts[2::3])
    return dict(zip(tensors["ids"].tolist(), chunks, strict=True))
