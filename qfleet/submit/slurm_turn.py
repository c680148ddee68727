"""One turn of a Slurm job: start Ray on its nodes, train, and requeue if time runs out first."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from qfleet.storage.run_dir import RunDir
from qfleet.submit.node import own_address, wait_for

_PYTHON = [sys.executable, "-P", "-m"]


@contextlib.contextmanager
def _running(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def _other_nodes() -> tuple[list[str], list[str]]:
    """Their names, and the options with which srun takes all of their cores.

    Some releases of srun do not inherit --cpus-per-task, and would bind each task to one core.
    """
    part = "_HET_GROUP_1" if os.environ.get("SLURM_JOB_NODELIST_HET_GROUP_1") else ""
    listing = ["scontrol", "show", "hostnames", os.environ.get(f"SLURM_JOB_NODELIST{part}", "")]
    hosts = subprocess.check_output(listing, text=True).split()
    others = [host for host in hosts if part or host != os.environ["SLURMD_NODENAME"]]
    where = "--het-group=1" if part else f"--nodelist={','.join(others)}"
    return others, [where, f"--cpus-per-task={os.environ.get(f'SLURM_CPUS_PER_TASK{part}', 1)}"]


@contextlib.contextmanager
def _cluster() -> Iterator[list[str]]:
    """Yields the flags that join it. On a single node the run starts its own private Ray."""
    others, where = _other_nodes()
    if not others:
        yield []
        return
    # The token lives in the job's environment only, which srun hands to the other nodes.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    peer = subprocess.check_output(
        ["sinfo", "-hN", "-n", others[0], "-o", "%o"], text=True
    ).split()[0]
    host = own_address(peer)
    with socket.create_server((host, 0)) as probe:
        address = f"{host}:{probe.getsockname()[1]}"
    node = [*_PYTHON, "qfleet.submit.node"]
    srun = ["env", "-u", "SLURM_GPUS_ON_NODE"]  # this node's count; Slurm gives each its own
    srun += ["srun", "--overlap", "--no-kill", "--kill-on-bad-exit=0", "--export=ALL"]
    srun += [f"--nodes={len(others)}", f"--ntasks={len(others)}", *where]
    with (
        tempfile.TemporaryDirectory(
            prefix="ray", dir="/tmp", ignore_cleanup_errors=True
        ) as scratch,
        _running([*node, address, scratch]),
        _running([*srun, *node, address]),
    ):
        wait_for(address)
        yield [f"--address={address}"]


def main(folder: str, flags: list[str]) -> int:
    notices: list[int] = []
    signal.signal(signal.SIGUSR1, lambda number, _: notices.append(number))
    with _cluster() as joining:
        run = subprocess.Popen([*_PYTHON, "qfleet", *flags, *joining, f"--run-dir={folder}"])
        signal.signal(signal.SIGTERM, lambda *_: run.terminate())
        while not notices and run.poll() is None:
            time.sleep(0.2)
        run.terminate()
        code = run.wait()

    result = None if code else RunDir(folder).result()
    if notices and ((result and not result.is_complete) or code == -signal.SIGTERM):
        print("The time limit is near; requeueing to continue.", flush=True)
        return subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]).returncode
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
