"""The errors that people are shown as one message, with no traceback."""


class QfleetError(Exception):
    """Bad input, or a run that could not go on. The message names the cause."""


class NoRoom(QfleetError):
    """A run needs more memory or disk than it can have."""


class RunFailed(QfleetError):
    """A run that had started could not go on."""
