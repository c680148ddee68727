"""Runs trials side by side, each in a process of its own."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import cloudpickle  # type: ignore[import-untyped]
import filelock

from qfleet.errors import QfleetError
from qfleet.results import Result
from qfleet.sweeps.allocation import Allocation
from qfleet.sweeps.grid import Trial
from qfleet.sweeps.slot import Request, Slot

_TAIL_BYTES = 4000
_TORCH = ["learner.trainer", "torch._dynamo"]  # which torch.optim imports


class Running(NamedTuple):
    trial: Trial
    slot: Slot
    started: float


class Ended(NamedTuple):
    trial: Trial
    seconds: float
    result: Result | None
    cause: str = ""  # of having no result


class Pool:
    def __init__(self, allocation: Allocation) -> None:
        self._allocation = allocation
        self._slots: dict[int, Slot] = {}
        self._running: dict[int, Running] = {}

    @property
    def running(self) -> list[Running]:
        return list(self._running.values())

    @property
    def has_room(self) -> bool:
        return len(self._running) < self._allocation.slots

    def start(self, trial: Trial) -> None:
        index = min(set(range(self._allocation.slots)) - set(self._running))
        if not (index in self._slots and self._slots[index].is_alive):
            self._slots[index] = Slot(self._allocation.environment(index))
        config, slot = trial.config, self._slots[index]
        flags = [*config.flags(), *self._allocation.flags(trial), f"--run-dir={trial.folder.path}"]
        imports = ["qfleet.training.driver", *_TORCH * config.settings.deterministic]
        trial.log.parent.mkdir(parents=True, exist_ok=True)
        slot.start(Request(flags, cloudpickle.dumps(config.code()), str(trial.log), imports))
        self._running[index] = Running(trial, slot, time.monotonic())

    def ended(self) -> Iterator[Ended]:
        """Since the last call."""
        for index, (trial, slot, started) in list(self._running.items()):
            if (status := slot.status()) is None:
                continue
            del self._running[index]
            seconds = time.monotonic() - started
            if not status and (result := trial.result()):
                yield Ended(trial, seconds, result)
                continue
            said = last_lines(trial.log)[-1:] if status > 0 else []
            cause = said[0].removeprefix("qfleet: ") if said else "it was stopped from outside"
            yield Ended(trial, seconds, None, cause.removeprefix("the run failed: "))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for each in self.running:
            each.slot.stop()
        for slot in self._slots.values():
            slot.close()


@contextlib.contextmanager
def claimed(folder: Path, kind: str) -> Iterator[None]:
    """`kind` is the command whose folder it is."""
    mark = folder / f".{kind}"
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not mark.exists():
        raise QfleetError(f"{folder} is not empty and holds no {kind}; choose another --run-dir.")
    mark.touch()
    try:
        with filelock.FileLock(folder / ".lock", blocking=False):
            yield
    except filelock.Timeout:
        raise QfleetError(f"another {kind} is running in {folder}.") from None


def last_lines(path: Path) -> list[str]:
    if not path.exists():
        return []
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace").splitlines()
