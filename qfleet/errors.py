"""The errors that people are shown as one message, and the ways in which work is cut short."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qfleet.results import Result


class QfleetError(Exception):
    """Bad input, or a run that could not go on. The message names the cause.

    Where the user's own code raised, a note holds its traceback.
    """


class NoRoom(QfleetError):
    """A run needs more memory or disk than it can have."""


class NoGpu(QfleetError):
    """A run needs a GPU, and none can be used."""


class RunFailed(QfleetError):
    """A run that had started could not go on."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run, which is saved."""

    result: "Result"  # but not after a sweep or a search


class Terminated(SystemExit):
    """SIGTERM or SIGHUP stopped a run, which is saved."""

    result: "Result"


class Cancelled(BaseException):
    """Ends work that is no longer wanted. It passes through a user's `except Exception`."""


def check_platform() -> None:
    if sys.platform == "win32":
        raise QfleetError(
            "Windows itself is not supported. Use WSL (`wsl --install`), which reaches the GPU too."
        )


def restated(error: Exception, kind: type[QfleetError]) -> QfleetError:
    """The same message and notes, as another kind of error."""
    again = kind(str(error))
    for note in getattr(error, "__notes__", []):
        again.add_note(note)
    return again
