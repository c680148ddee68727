"""The plan fits what the process was given, not what the host has."""

import dataclasses
from pathlib import Path

import pytest
from support import ROOMY, plan_for

import qfleet
from qfleet.backends import runtime
from qfleet.planning.machine import Machine


def machine_with(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return Machine.measure(Path("run"), root=Path())


def test_a_limit_on_a_parent_cgroup_counts():
    machine = machine_with(
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/memory.max": "300000000\n",
            "sys/fs/cgroup/job/cpu.max": "150000 100000\n",
            "sys/fs/cgroup/job/step/memory.max": "max\n",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
        }
    )
    assert (machine.cores, machine.memory) == (1, 300_000_000)


def test_cgroups_of_version_1_count():
    machine = machine_with(
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "200000000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        }
    )
    assert (machine.cores, machine.memory) == (1, 200_000_000)


def test_a_slurm_grant_counts(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    machine = machine_with({})
    assert (machine.cores, machine.memory) == (1, 100 * 2**20)


def test_the_replay_gets_what_the_processes_leave():
    plan = plan_for("Pong", machine=dataclasses.replace(ROOMY, memory=2_500_000_000))
    assert 0.2e9 < plan.replay_bytes < 1e9


@pytest.mark.parametrize(
    ("given", "values", "named"),
    [
        ({"memory": 10**9}, {}, "--actors"),
        ({"memory": 19 * 10**8}, {}, "replay.capacity"),
        ({"disk": 10**7}, {}, "replay.capacity"),
        ({}, {"actors": 500}, "--actors"),
        ({}, {"replay": {"memory_gb": 100}}, "replay.memory_gb"),
        ({}, {"actor": {"envs": 1024, "chunk_steps": 4096}}, "actor.envs"),
    ],
)
def test_what_cannot_fit_is_refused_by_name(given, values, named):
    with pytest.raises(qfleet.QfleetError, match=named):
        plan_for("Pong", machine=dataclasses.replace(ROOMY, **given), **values)


def test_a_small_shared_memory_moves_the_object_store():
    with runtime.private(dataclasses.replace(ROOMY, shared_memory=64 * 2**20), 3) as options:
        assert not options["_plasma_directory"].startswith("/dev/shm")
    with runtime.private(ROOMY, 3) as options:
        assert "_plasma_directory" not in options
