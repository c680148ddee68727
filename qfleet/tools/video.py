"""Writes an episode as MP4 or GIF."""

import contextlib
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

from actors.recording import Recorder
from qfleet.policy import Policy
from qfleet.storage.outputs import replacing
from qfleet.tools.drawing import film, gif

_GIF_STEPS = 900  # a GIF is built in memory


def record(policy: Policy, target: Path, seed: int, steps: int | None) -> str:
    """Returns what was recorded, in words."""
    recorder, is_gif = Recorder(policy.env), target.suffix.lower() == ".gif"
    shown, counter = film(policy, recorder, seed), itertools.count()
    limited = itertools.islice(shown, steps or (_GIF_STEPS if is_gif else None))
    frames = (frame for frame, _ in zip(limited, counter, strict=False))
    with contextlib.closing(recorder), replacing(target) as partial, policy.on_one_thread():
        if is_gif:
            partial.write_bytes(gif(frames, recorder.fps))
        else:
            _write_mp4(frames, partial, recorder.fps)
    count = next(counter)
    return f"{count:,} frames of {policy.env.name}, {count / recorder.fps:.0f} s"


def _write_mp4(frames: Iterator[Image.Image], path: Path, fps: float) -> None:
    first = next(frames)
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream(
            "libx264", Fraction(fps).limit_denominator(100), {"crf": "18", "preset": "veryfast"}
        )
        codec = stream.cctx
        codec.width, codec.height, codec.pix_fmt = first.width, first.height, "yuv420p"
        for frame in itertools.chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
