"""Keeps a sweep's runs going, and reports on them at the end."""

import json
import time
from collections import deque

from qfleet.errors import RunFailed
from qfleet.monitoring.display import Display, clock
from qfleet.results import Result, number
from qfleet.sweeps.allocation import Allocation, fit
from qfleet.sweeps.grid import Grid, Trial
from qfleet.sweeps.pool import Ended, Pool, claimed, last_lines
from qfleet.training.signals import StopSignals

_PROGRESS_SECONDS = 30
STOPPED = "Stopped, and every run is saved. The same command carries on."


def run(grid: Grid, parallel: int | None, dry_run: bool, display: Display) -> list[Result]:
    allocation = fit(grid, parallel)
    scheduler, total = Scheduler(grid.trials, allocation, display), len(grid.trials)
    done = total - len(scheduler.waiting)
    display.facts(
        {
            "Runs": f"{total}, of which {done} are done; {allocation.slots} at once",
            "Folder": str(grid.folder),
        }
    )
    if dry_run:
        for trial in scheduler.waiting:
            display.say(f"{trial.folder.path.name}  {trial.label}")
        return []
    with claimed(grid.folder, "sweep"), StopSignals() as stop:
        failed = scheduler.work(stop)
    if stop:
        display.say(STOPPED)
        raise stop.exception()
    ended = [trial for trial in grid.trials if trial not in failed]
    if ended:
        from qfleet.reports.writing import Report

        report = Report([trial.folder.path for trial in ended])
        display.say("\n" + report.write([grid.folder / "scores.csv", grid.folder / "report.html"]))
    if failed:
        raise RunFailed(
            f"{len(failed)} of the sweep's {total} runs, with logs in {failed[0].log.parent}. "
            "The same command tries them again."
        )
    return [result for trial in ended if (result := trial.result())]


def outcome(ended: Ended) -> str:
    score = ended.result and ended.result.eval
    return f"score {number(score.mean)}" if score else f"FAILED: {ended.cause}"


class Scheduler:
    def __init__(self, trials: list[Trial], allocation: Allocation, display: Display) -> None:
        self.waiting = deque(trial for trial in trials if not trial.result())
        self._total, self._slots, self._pool = len(trials), allocation.slots, Pool(allocation)
        self._display, self._started = display, time.monotonic()
        self._lengths: list[float] = []  # seconds, of the runs that ended well

    def work(self, stop: StopSignals) -> list[Trial]:
        """Returns the runs that failed."""
        shown, failed = time.monotonic(), []
        with self._pool as pool:
            while (self.waiting or pool.running) and not stop:
                for each in pool.ended():
                    if each.result:
                        self._lengths.append(each.seconds)
                    else:
                        failed.append(each.trial)
                    count = f"[{self._ended()}/{self._total}]"
                    self._display.say(f"{count} {each.trial.label}: {outcome(each)}")
                while pool.has_room and self.waiting:
                    pool.start(self.waiting.popleft())
                if time.monotonic() - shown >= _PROGRESS_SECONDS:
                    shown = time.monotonic()
                    self._show()
                time.sleep(0.1)
        return failed

    def _ended(self) -> int:
        return self._total - len(self.waiting) - len(self._pool.running)

    def _show(self) -> None:
        now, running = time.monotonic(), self._pool.running
        line = f"{clock(now - self._started)}  {self._ended()} of {self._total} runs have ended"
        if self._lengths:
            each = sum(self._lengths) / len(self._lengths)
            work = sum(max(each - (now - slot.started), 0) for slot in running)
            line += f", about {clock((work + each * len(self.waiting)) / self._slots)} left"
        self._display.say(line)
        for trial, *_ in running:
            rows = [row for row in last_lines(trial.folder.metrics)[1:] if row.endswith("}")]
            steps = max((json.loads(row)["step"] for row in rows), default=0)
            self._display.say(f"  {trial.label}: {steps:,} steps")
