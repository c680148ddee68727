"""What many tests share."""

import dataclasses
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from learner.gpu import Gpu
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings
from qfleet.planning.machine import Machine
from qfleet.planning.plan import make_plan

ROOT = Path(__file__).parent.parent
LAUNCH = [sys.executable, str(ROOT / "launch.py")]
ROOMY = Machine(cores=2, memory=16 * 10**9, shared_memory=10**9, disk=10**11)


def environment(**more):
    paths = [str(ROOT / "tests"), (os.environ | more).get("PYTHONPATH")]
    return os.environ | more | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def start(*words, **options):
    """The command line, in a process group of its own."""
    options = {
        "env": environment(),
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    } | options
    return subprocess.Popen(
        [*LAUNCH, *map(str, words)], text=True, start_new_session=True, **options
    )


def finish(process, status=0, timeout=240):
    try:
        output = process.communicate(timeout=timeout)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "/qfleet/" not in output, output  # no traceback of ours
    assert status or "Traceback" not in output, output
    return output


def qfleet(*words, status=0, **options):
    return finish(start(*words, **options), status)


def with_gpu(machine=ROOMY, problem=None, count=1, **more):
    gpu = Gpu("the card", count, problem)
    return dataclasses.replace(machine, has_gpu_driver=True, find_gpu=lambda: gpu, **more)


def plan_for(env, config=None, machine=ROOMY, **values):
    return make_plan(resolve(Settings, {"env": env} | values, config), machine, on_cluster=False)


def summary(run):
    return json.loads((Path(run) / "summary.json").read_text())


def rows(run):
    """The whole lines of a run's metrics so far."""
    lines = b"".join(path.read_bytes() for path in Path(run).glob("metrics.jsonl")).split(b"\n")
    return list(map(json.loads, lines[:-1]))


def steps_logged(run):
    return max([0, *(row["step"] for row in rows(run))])


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def damage(path):
    data = bytearray(path.read_bytes())
    data[-len(data) // 20] ^= 1
    path.write_bytes(data)


def wait_until(condition, timeout=120, pause=0.1):
    for _ in range(int(timeout / pause)):
        if result := condition():
            return result
        time.sleep(pause)
    raise TimeoutError


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if running(process)]
