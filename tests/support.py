"""What many tests share."""

import json
import os
import subprocess
from pathlib import Path

import psutil

from benchmarks.common import LAUNCH, ROOT
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings
from qfleet.planning.machine import Machine
from qfleet.planning.plan import make_plan

ROOMY = Machine(cores=2, memory=16 * 10**9, shared_memory=10**9, disk=10**11)


def environment(**more):
    return os.environ | {"PYTHONPATH": str(ROOT / "tests")} | more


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
    assert "Traceback" not in output, output
    return output


def qfleet(*words, status=0, **options):
    return finish(start(*words, **options), status)


def plan_for(env, config=None, machine=ROOMY, **values):
    return make_plan(resolve(Settings, {"env": env} | values, config), machine, on_cluster=False)


def summary(run):
    return json.loads((Path(run) / "summary.json").read_text())


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if running(process)]
