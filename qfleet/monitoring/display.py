"""What a run shows in the terminal: a live line there, and plain lines anywhere else."""

import contextlib
import datetime
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, TextIO, cast

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from qfleet.results import number

_PLAIN_SECONDS, _EVALUATION_SECONDS = 10, 2


@dataclass(frozen=True)
class ProgressLine:
    steps: int
    seconds: float
    speed: float
    mean_return: float | None  # of the last training episodes
    done: float | None  # share of the budget
    left: float | None  # seconds
    bottleneck: str = ""

    def __str__(self) -> str:
        parts = [
            clock(self.seconds),
            f"{self.steps:,} steps",
            f"return {'-' if self.mean_return is None else number(self.mean_return)}",
            f"{self.speed:,.0f} steps/s",
            f"{clock(self.left)} left" if self.left is not None else "",
        ]
        return "  ".join(filter(None, parts))


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds))).removeprefix("0:")


class Forgiving:
    """A stream that may lose its reader, as to `| head` or a closed terminal, and fail nothing."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        encoding = self._stream.encoding or "utf-8"
        try:
            self._stream.write(text.encode(encoding, "replace").decode(encoding))
            self._stream.flush()
        except (OSError, ValueError):
            # Otherwise Python's own last flush would fail, and change the exit status.
            with contextlib.suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def flush(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Display:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(
            file=cast(IO[str], Forgiving(sys.stdout)),
            quiet=quiet or sys.stdout is None,
            markup=False,
            highlight=False,
            emoji=False,
            soft_wrap=True,
            force_jupyter=False,
        )
        # A live line takes over the output. A notebook asks for colours, and is no terminal.
        self._is_live = not self._console.quiet and sys.stdout.isatty()
        self._live: Live | None = None
        self._missing: set[str] = set()
        self._printed, self._evaluated = time.monotonic(), 0.0

    def say(self, text: str = "") -> None:
        self._console.print(text)

    @contextlib.contextmanager
    def extra(self, what: str, failure: type[Exception] = Exception) -> Iterator[None]:
        """For work that a run can do without: if it fails, there is one warning."""
        try:
            yield
        except failure as error:
            if what not in self._missing:
                self._missing.add(what)
                self.say(f"Warning: no {what}: {str(error) or type(error).__name__}")

    def evaluation(self, text: str) -> None:
        """Small environments are evaluated many times a second, which nobody could read."""
        if time.monotonic() - self._evaluated >= _EVALUATION_SECONDS:
            self._evaluated = time.monotonic()
            self.say(text)

    def waiting(self, text: str) -> None:
        if time.monotonic() - self._printed >= _PLAIN_SECONDS:
            self._printed = time.monotonic()
            self.say(text)

    def facts(self, facts: dict[str, str]) -> None:
        for name, fact in facts.items():
            lines = fact.replace("\n", f"\n{'':<12}")
            self._console.print(Text.assemble((f"{name:<12}", "bold"), lines))

    def show(self, line: ProgressLine) -> None:
        if self._is_live:
            if self._live is None:
                self._live = Live(console=self._console, auto_refresh=False, transient=True)
                self._live.start()
            table = Table.grid(padding=(0, 2))
            table.add_row(ProgressBar(1, line.done or 0, width=12), Text(str(line)))
            table.add_row("", Text(line.bottleneck, "dim"))
            self._live.update(table, refresh=True)
        elif time.monotonic() - self._printed >= _PLAIN_SECONDS:
            self._printed = time.monotonic()
            self.say(f"{line}  ({line.bottleneck})" if line.bottleneck else str(line))

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
