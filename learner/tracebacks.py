"""Shows users the part of a traceback that is their own."""

import traceback
from pathlib import Path

_OURS = [Path(__file__).parents[1] / name for name in ("actors", "learner", "qfleet")]
_LIBRARIES = {"gymnasium", "torch", "contextlib.py"}


def with_authors_traceback(fault: Exception, error: Exception) -> Exception:
    """`fault`, with a note of the user's frames in `error`, if there are any."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, _OURS))
        and _LIBRARIES.isdisjoint(Path(frame.filename).parts)
    ]
    if frames:
        lines = "".join(traceback.format_list(frames))
        cause = f"{type(error).__name__}: {error}"
        fault.add_note(f"Traceback (most recent call last):\n{lines}{cause}")
    return fault
