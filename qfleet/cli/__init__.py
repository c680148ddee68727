"""The commands, and the flags that the schema generates."""

from qfleet.cli.commands import main

__all__ = ["main"]
