"""Checkpoints: a state file each, over files of replay chunks that they share.

Chunks never change, so a checkpoint writes only the new ones. Every file is safetensors, and ends
its name with the CRC-32 of its bytes. The state file is written last, and names the others.
"""

import dataclasses
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from learner.spec import Weights, part_of
from qfleet.errors import QfleetError
from qfleet.storage.outputs import write_atomically
from qfleet.storage.run_dir import FORMAT, check_format
from replay.buffer import BufferState
from replay.chunk import Chunk

_KEPT = 2


class _Damaged(Exception):
    pass


@dataclass(frozen=True)
class Snapshot:
    learner: Weights
    buffer: BufferState | None  # a table has no replay


@dataclass(frozen=True)
class Checkpoint:
    snapshot: Snapshot
    progress: dict[str, Any]  # the driver's own counters


@dataclass
class Checkpoints:
    folder: Path
    saved_until: int = 0  # the id of the first chunk that no file holds
    _chunk_files: dict[str, int] = field(default_factory=dict)  # name, and the id after its last
    _kept: list[list[str]] = field(default_factory=list)  # the files of each kept checkpoint

    def save(self, checkpoint: Checkpoint) -> None:
        self.folder.mkdir(exist_ok=True)
        buffer = checkpoint.snapshot.buffer
        tensors = {f"learner/{name}": array for name, array in checkpoint.snapshot.learner.items()}
        header: dict[str, Any] = {"format": FORMAT, "progress": checkpoint.progress, "buffer": None}
        files = {}
        if buffer:
            files = {name: end for name, end in self._chunk_files.items() if end > buffer.first}
            if buffer.chunks:
                files[self._write(f"replay-{min(buffer.chunks):012}", _join(buffer.chunks))] = (
                    buffer.end
                )
            tensors["priorities"] = buffer.priorities
            fields = ("first", "end", "top_priority", "rng")
            header["buffer"] = {name: getattr(buffer, name) for name in fields}
        header["chunk_files"] = files
        tensors["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

        states = self._states()
        number = int(states[0].name.split("-")[1]) + 1 if states else 1
        name = self._write(f"state-{number:08}", tensors)
        self._chunk_files, self.saved_until = files, buffer.end if buffer else 0
        self._kept = [*self._kept, [name, *files]][-_KEPT:]
        needed = {name for names in self._kept for name in names}
        for path in (*self.folder.glob("state-*"), *self.folder.glob("replay-*")):
            if path.name not in needed:
                path.unlink()

    def load(self, tell: Callable[[str], None]) -> Checkpoint | None:
        """The newest whole checkpoint, or None if none was ever written."""
        self.saved_until, self._chunk_files, self._kept = 0, {}, []
        states = self._states()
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
                f"every checkpoint in {self.folder} is damaged. The run's policies still load; "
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
        buffer = None
        if header["buffer"]:
            buffer = BufferState(
                **header["buffer"], priorities=tensors["priorities"], chunks=chunks
            )
            buffer = dataclasses.replace(
                buffer, first=max(buffer.first, min(chunks, default=buffer.end))
            )
            self.saved_until = buffer.end
        self._chunk_files, self._kept = files, [[path.name, *files]]
        return Checkpoint(Snapshot(part_of(tensors, "learner"), buffer), header["progress"])

    def _states(self) -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob("state-*.safetensors"), reverse=True)

    def _write(self, stem: str, tensors: Weights) -> str:
        data = safetensors.numpy.save(tensors)
        name = f"{stem}-{zlib.crc32(data):08x}.safetensors"
        write_atomically(self.folder / name, data)
        return name

    def _read(self, name: str) -> Weights:
        try:
            data = (self.folder / name).read_bytes()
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
