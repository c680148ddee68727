"""What a run shows in the terminal: a live line there, and plain lines anywhere else."""

import datetime
import time
from dataclasses import dataclass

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
    score: float | None  # of the last training episodes
    done: float | None  # share of the budget
    left: float | None  # seconds
    bottleneck: str = ""

    def __str__(self) -> str:
        parts = [
            clock(self.seconds),
            f"{self.steps:,} steps",
            f"score {'-' if self.score is None else number(self.score)}",
            f"{self.speed:,.0f} steps/s",
            f"{clock(self.left)} left" if self.left is not None else "",
        ]
        return "  ".join(filter(None, parts))


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds))).removeprefix("0:")


class Display:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(
            quiet=quiet,
            markup=False,
            highlight=False,
            emoji=False,
            soft_wrap=True,
            force_jupyter=False,
        )
        self._live: Live | None = None
        self._printed, self._evaluated = time.monotonic(), 0.0

    def say(self, text: str = "") -> None:
        self._console.print(text)

    def evaluation(self, text: str) -> None:
        """Small environments are evaluated many times a second, which nobody could read."""
        if time.monotonic() - self._evaluated >= _EVALUATION_SECONDS:
            self._evaluated = time.monotonic()
            self.say(text)

    def facts(self, facts: dict[str, str]) -> None:
        for name, fact in facts.items():
            self._console.print(Text.assemble((f"{name:<12}", "bold"), fact))

    def show(self, glance: ProgressLine) -> None:
        if self._console.is_terminal:
            if self._live is None:
                self._live = Live(console=self._console, auto_refresh=False, transient=True)
                self._live.start()
            table = Table.grid(padding=(0, 2))
            table.add_row(ProgressBar(1, glance.done or 0, width=12), Text(str(glance)))
            table.add_row("", Text(glance.bottleneck, "dim"))
            self._live.update(table, refresh=True)
        elif time.monotonic() - self._printed >= _PLAIN_SECONDS:
            self._printed = time.monotonic()
            self.say(f"{glance}  ({glance.bottleneck})" if glance.bottleneck else str(glance))

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
