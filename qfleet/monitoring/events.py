"""Writes TensorBoard's event files."""

import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

EVENT_FILES = "events.out.tfevents.*.qfleet"


class TensorBoardLogger:
    def __init__(self, folder: Path) -> None:
        # TensorBoard reads files in the order of their names.
        path = folder / EVENT_FILES.replace("*", str(time.time_ns()))
        self._events = RecordWriter(path.open("ab", buffering=0))
        self._event(file_version="brain.Event:2")

    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None:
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

    def close(self) -> None:
        self._events.close()

    def _event(self, **content: Any) -> None:
        self._events.write(Event(wall_time=time.time(), **content).SerializeToString())
