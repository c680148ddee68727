"""A Ray node of a Slurm job. It contacts only its head, and takes no fixed port."""

import contextlib
import os
import socket
import sys
import time
from pathlib import Path

from qfleet.backends import runtime
from qfleet.planning.machine import Machine

_WAIT_SECONDS = 120


def own_address(peer: str) -> str:
    """This machine's address, as `peer` would reach it. Connecting a UDP socket sends nothing."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 1))
        return str(probe.getsockname()[0])


def wait_for(address: str) -> None:
    host, port = address.split(":")
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((host, int(port)), 5):
            return
        time.sleep(0.3)
    raise TimeoutError(f"the Ray head at {address} did not start")


def main(address: str, head_folder: str | None = None) -> None:
    """With `head_folder`, for its sockets and logs, this node is the head."""
    host, port = address.split(":")
    machine = Machine.measure(Path())
    gpus = int(os.environ.get("SLURM_GPUS_ON_NODE", 0))  # Ray may miss them, or count others'
    print(f"Ray node {own_address(host)}: {machine.cores} cores, {gpus} GPUs", file=sys.stderr)
    words = [
        *("start", "--block", "--disable-usage-stats", f"--node-ip-address={own_address(host)}"),
        *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
        f"--num-cpus={machine.cores}",
        f"--num-gpus={gpus}",
        f"--memory={machine.memory * 3 // 4}",
        f"--object-store-memory={runtime.OBJECT_STORE}",
    ]
    if head_folder:
        words += [
            "--head",
            f"--port={port}",
            f"--temp-dir={head_folder}",
            "--include-dashboard=false",
        ]
    else:
        wait_for(address)
        words.append(f"--address={address}")
    os.environ.update(runtime.JOB_ENVIRONMENT)
    from ray.scripts.scripts import cli

    with runtime.without_extras(), runtime.facing(address):
        cli(words)


if __name__ == "__main__":
    main(*sys.argv[1:])
