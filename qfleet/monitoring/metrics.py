"""Writes a run's measurements to metrics.jsonl and to TensorBoard, one curve over all launches."""

import json
import os
import time
from pathlib import Path
from typing import Any, BinaryIO

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from qfleet.storage.run_dir import RunDir

_EVENTS = "events.out.tfevents."


class Metrics:
    def __init__(self, run: RunDir, keep: dict[str, int]) -> None:
        """`keep` is a checkpoint's `sizes`. What was logged after it is about to happen again."""
        self._run = run
        for path in self._paths():
            if path.name in keep:
                os.truncate(path, min(keep[path.name], path.stat().st_size))
            else:
                path.unlink()
        self._rows = run.metrics.open("ab", buffering=0)
        # TensorBoard reads files in the order of their names.
        self._file: BinaryIO = (run.path / f"{_EVENTS}{time.time_ns()}.qfleet").open(
            "ab", buffering=0
        )
        self._events = RecordWriter(self._file)
        self._event(file_version="brain.Event:2")

    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None:
        row = {"step": step, "seconds": round(seconds, 2)} | values
        self._rows.write(json.dumps(row).encode() + b"\n")
        summary = Summary(value=[Summary.Value(tag=k, simple_value=v) for k, v in values.items()])
        self._event(step=step, summary=summary)

    def code(self, tag: str, step: int, text: str) -> None:
        """Indented, so that Markdown shows the text as it is."""
        block = "\n".join(f"    {line}" for line in text.splitlines())
        self._event(step=step, summary=text_pb(tag, block))

    def image(self, step: int, tag: str, data: bytes, size: tuple[int, int]) -> None:
        """`data` is a PNG or a GIF."""
        image = Summary.Image(
            width=size[0], height=size[1], colorspace=3, encoded_image_string=data
        )
        self._event(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def sizes(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in self._paths()}

    def close(self) -> None:
        self._rows.close()
        self._file.close()

    def _paths(self) -> list[Path]:
        return [
            *self._run.path.glob(self._run.metrics.name),
            *self._run.path.glob(f"{_EVENTS}*.qfleet"),
        ]

    def _event(self, **content: Any) -> None:
        self._events.write(Event(wall_time=time.time(), **content).SerializeToString())
