"""How many runs fit at once, and what each of them gets."""

import dataclasses
import itertools
import os
from dataclasses import dataclass

from qfleet.backends import runtime
from qfleet.errors import NoRoom, QfleetError
from qfleet.planning.device import wants_gpu
from qfleet.planning.machine import Machine
from qfleet.planning.memory import GB
from qfleet.planning.plan import make_plan, network_of
from qfleet.sweeps.grid import Grid, Trial

_RUN_MEMORY, _DRIVER_MEMORY = 3 * GB, 1 * GB


@dataclass(frozen=True)
class Allocation:
    """Every run gets the same share, so that budgets in minutes compare fairly."""

    slots: int
    share: Machine  # of this machine
    gpus: tuple[str, ...] = ()  # of this machine, which the slots take in turn
    actors: int | None = None  # on a cluster, where a run would otherwise take it all
    gpus_each: int = 1

    def environment(self, slot: int) -> dict[str, str]:
        first = slot * self.gpus_each
        cards = ",".join(
            itertools.islice(itertools.cycle(self.gpus), first, first + self.gpus_each)
        )
        return self.share.as_environment() | ({"CUDA_VISIBLE_DEVICES": cards} if cards else {})

    def flags(self, trial: Trial) -> list[str]:
        settings = trial.config.settings
        if not self.actors:
            return []
        actors, threads = settings.actors or self.actors, settings.learner.threads or 1
        return [f"--actors={actors}", f"--learner.threads={threads}"]


def fit(grid: Grid, wanted: int | None, runs: int | None = None) -> Allocation:
    """Raises QfleetError if any of the runs could not work in its share.

    A search's `grid` only stands for its `runs`.
    """
    machine, everything = Machine.measure(grid.folder), [t.config.settings for t in grid.trials]
    address = everything[0].address
    takes_gpu = any(wants_gpu(t.config.settings, network_of(t.config)) for t in grid.trials)
    cores_each = max(
        (s.learners or 1) * (s.learner.threads or 1) + (0 if s.deterministic else s.actors or 1)
        for s in everything
    )
    learners = max(s.learners or 1 for s in everything)
    gpus, actors = tuple[str, ...](), None
    if on_cluster := runtime.on_cluster(address):
        cores, cards = _free_in_cluster(address, machine)
        cards *= takes_gpu
        fitting = min(
            cores // cores_each, cards // learners or cores, machine.memory // _DRIVER_MEMORY
        )
    else:
        gpus = _local_gpus(machine) if takes_gpu else ()
        cores = machine.cores
        fitting = min(
            cores // cores_each, len(gpus) // learners or cores, machine.memory // _RUN_MEMORY
        )
    slots = min(wanted or max(int(fitting), 1), runs or len(grid.trials))
    if on_cluster:
        actors = max(cores // slots - learners, 1) if cards else 1

    share = dataclasses.replace(
        machine,
        cores=max(machine.cores // slots, 1),
        memory=machine.memory // slots,
        shared_memory=machine.shared_memory // slots,
    )
    for trial in grid.trials:
        try:
            make_plan(trial.config, share, on_cluster)
        except QfleetError as error:
            crowded = slots > 1 and isinstance(error, NoRoom)
            crowd = f" ({slots} runs at once; see --parallel)" * crowded
            raise QfleetError(f"{trial.label}{crowd}: {error}") from None
    return Allocation(slots, share, gpus, actors, learners)


def _local_gpus(machine: Machine) -> tuple[str, ...]:
    found = machine.find_gpu()
    if found is None or found.problem:
        return ()
    numbers = ",".join(map(str, range(found.count)))
    return tuple(os.environ.get("CUDA_VISIBLE_DEVICES", numbers).split(","))


def _free_in_cluster(address: str | None, machine: Machine) -> tuple[int, int]:
    """Its free cores and GPUs."""
    import ray

    from qfleet.backends.placement import cuda_gpus

    runtime.check_address(address)
    with runtime.connected(address, machine, workers=0, imports=[]):
        free = ray.available_resources()
    return max(int(free.get("CPU", 0)), 1), cuda_gpus(free)
