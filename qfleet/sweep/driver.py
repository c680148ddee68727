"""Keeps a sweep's runs going, each in a process of its own, and reports on them at the end."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

from qfleet.backends import runtime
from qfleet.errors import QfleetError, RunFailed
from qfleet.monitoring.display import Display, clock
from qfleet.results import number
from qfleet.sweep.allocation import Allocation, fit
from qfleet.sweep.grid import Grid, Trial
from qfleet.training.signals import StopSignals

_PROGRESS_SECONDS = 30
_TAIL_BYTES = 4000


def run(grid: Grid, parallel: int | None, dry_run: bool) -> None:
    display, allocation = Display(), fit(grid, parallel)
    waiting = [trial for trial in grid.trials if not trial.result()]
    total = len(grid.trials)
    done = total - len(waiting)
    display.facts(
        {
            "Runs": f"{total}, of which {done} are done; {allocation.slots} at once",
            "Folder": str(grid.folder),
        }
    )
    if dry_run:
        for trial in waiting:
            display.say(f"{trial.folder.path.name}  {trial.label}")
        return
    with _claimed(grid.folder), StopSignals() as stop:
        failed = Scheduler(waiting, total, allocation, display).work(stop)
        if stop:
            display.say("Stopped, and every run is saved. The same command carries on.")
            return
    if len(failed) < total:
        from qfleet.report.page import write_report

        page, scores = grid.folder / "report.html", grid.folder / "scores.csv"
        ended = [trial.folder.path for trial in grid.trials if trial not in failed]
        display.say(f"\nWrote {scores} and {page}: {write_report(ended, page, scores)}")
    if failed:
        raise RunFailed(
            f"{len(failed)} of the sweep's {total} runs, with logs in {failed[0].log.parent}. "
            "The same command tries them again."
        )


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    mark = folder / ".sweep"
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not mark.exists():
        raise QfleetError(f"{folder} is not empty and holds no sweep; choose another --run-dir.")
    mark.touch()
    try:
        with filelock.FileLock(folder / ".lock", blocking=False):
            yield
    except filelock.Timeout:
        raise QfleetError(f"another sweep is running in {folder}.") from None


class _Slot(NamedTuple):
    trial: Trial
    process: "subprocess.Popen[bytes]"
    started: float


class Scheduler:
    def __init__(
        self, waiting: list[Trial], total: int, allocation: Allocation, display: Display
    ) -> None:
        self._waiting, self._total, self._allocation = deque(waiting), total, allocation
        self._display, self._started = display, time.monotonic()
        self._slots: dict[int, _Slot] = {}
        self._failed: list[Trial] = []
        self._lengths: list[float] = []  # seconds, of the runs that ended

    def work(self, stop: StopSignals) -> list[Trial]:
        """Returns the runs that failed."""
        shown = time.monotonic()
        try:
            while (self._waiting or self._slots) and not stop:
                for slot in range(self._allocation.slots):
                    if slot in self._slots and self._slots[slot].process.poll() is not None:
                        self._close(slot)
                    if slot not in self._slots and self._waiting:
                        self._start(slot, self._waiting.popleft())
                if time.monotonic() - shown >= _PROGRESS_SECONDS:
                    shown = time.monotonic()
                    self._show()
                time.sleep(0.1)
        finally:
            for each in self._slots.values():
                assert each.process.stdin
                each.process.stdin.close()
            for each in self._slots.values():
                each.process.wait()
        return self._failed

    def _start(self, slot: int, trial: Trial) -> None:
        flags = [
            *trial.config.flags(),
            *self._allocation.flags(trial),
            f"--run-dir={trial.folder.path}",
        ]
        # -P keeps the user's folder from the front of the path, where it could shadow our packages.
        command = [sys.executable, "-P", "-m", "qfleet.cli.sweep_child", *flags]
        trial.log.parent.mkdir(exist_ok=True)
        with trial.log.open("ab") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | runtime.import_path() | self._allocation.environment(slot),
                start_new_session=True,
            )
        self._slots[slot] = _Slot(trial, process, time.monotonic())

    def _close(self, slot: int) -> None:
        trial, process, started = self._slots.pop(slot)
        process.communicate()
        if not process.returncode and (result := trial.result()) and result.eval:
            self._lengths.append(time.monotonic() - started)
            outcome = f"score {number(result.eval.mean)}"
        else:
            self._failed.append(trial)
            said = _last_lines(trial.log)[-1:] if process.returncode > 0 else []
            cause = said[0].removeprefix("qfleet: ") if said else "it was stopped from outside"
            outcome = f"FAILED: {cause.removeprefix('the run failed: ')}"
        self._display.say(f"[{self._ended()}/{self._total}] {trial.label}: {outcome}")

    def _ended(self) -> int:
        return self._total - len(self._waiting) - len(self._slots)

    def _show(self) -> None:
        now = time.monotonic()
        line = f"{clock(now - self._started)}  {self._ended()} of {self._total} runs have ended"
        if self._lengths:
            each = sum(self._lengths) / len(self._lengths)
            work = sum(max(each - (now - slot.started), 0) for slot in self._slots.values())
            line += (
                f", about {clock((work + each * len(self._waiting)) / self._allocation.slots)} left"
            )
        self._display.say(line)
        for trial, *_ in self._slots.values():
            rows = [row for row in _last_lines(trial.folder.metrics)[1:] if row.endswith("}")]
            steps = max((json.loads(row)["step"] for row in rows), default=0)
            self._display.say(f"  {trial.label}: {steps:,} steps")


def _last_lines(path: Path) -> list[str]:
    if not path.exists():
        return []
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace").splitlines()
