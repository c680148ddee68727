"""What this process was really given, which in a container or a job is less than the host has."""

import math
import os
import platform
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from learner import gpu

_SHARE = "QFLEET_SHARE"  # how a sweep tells its runs what is theirs


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int  # bytes that are ours to take
    shared_memory: int
    disk: int
    has_gpu_driver: bool = False
    find_gpu: Callable[[], gpu.Gpu | None] = lambda: None  # it takes seconds, so it is put off
    gpu_reserved: bool = False  # by a scheduler, for this job

    @classmethod
    def measure(cls, run_dir: Path, root: Path = Path("/")) -> Self:
        """`root` is where /proc, /sys and /dev are."""
        affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none
        cores: float = len(affinity()) if affinity else os.cpu_count() or 1
        memory: float = psutil.virtual_memory().available
        for group in _cgroups(root):
            quota = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            if len(quota) == 2:
                cores = min(cores, quota[0] / quota[1])
            memory = min(memory, *_numbers(group, "memory.max", "memory.limit_in_bytes"), math.inf)
        # Slurm can grant without enforcing.
        cores = min(cores, int(os.environ.get("SLURM_CPUS_ON_NODE", 0)) or cores)
        memory = min(memory, int(os.environ.get("SLURM_MEM_PER_NODE", 0)) * 2**20 or memory)

        shm = root / "dev/shm"
        shared = shutil.disk_usage(shm).free if shm.is_dir() else memory
        there = next(
            p for p in (run_dir.absolute(), *run_dir.absolute().parents) if os.path.isdir(p)
        )
        sizes = [max(int(cores), 1), int(memory), int(shared)]
        if _SHARE in os.environ:
            sizes = [int(word) for word in os.environ[_SHARE].split()]
        disk, reserved = shutil.disk_usage(there).free, os.environ.get("SLURM_GPUS_ON_NODE", "0")
        return cls(sizes[0], sizes[1], sizes[2], disk, gpu.has_driver(), gpu.find, reserved != "0")

    def as_environment(self) -> dict[str, str]:
        """With these variables, a process takes this for its machine."""
        return {_SHARE: f"{self.cores} {self.memory} {self.shared_memory}"}


def processor() -> str:
    info = Path("/proc/cpuinfo")  # macOS has none
    found = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return found[1] if found else platform.machine()


def _cgroups(root: Path) -> Iterator[Path]:
    """The folders of this process's control groups and their ancestors, of either version."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        yield from (root / "sys/fs/cgroup" / controllers / p for p in (group, *group.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """The limits in these files, without the "max" and -1 that mean none."""
    files = [group / name for name in names if (group / name).exists()]
    return [int(word) for file in files for word in file.read_text().split() if word.isdigit()]
