"""Submits a job to a real three-node Ray cluster, and takes a worker node away from it.

    python -m benchmarks.ray_cluster [--learners 2]

Each node has its own network namespace and its own files. Needs root and iproute2. Two learners
are on the first two nodes, so the lost node then takes one of them along.
"""

import os
import re
import secrets
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import LAUNCH, steps_logged, wait_until
from benchmarks.hosts import Host, network
from qfleet.backends import runtime
from qfleet.storage.run_dir import RunDir, read_json

_BIN = Path(sys.executable).parent
_RUN = ["--env", "Pong", "--steps", "36000", "--step-limit", "500", "--run-dir", "pong"]


def node_environment(home: Path, token: str) -> dict[str, str]:
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # keeps Ray off cloud metadata addresses
    return runtime.JOB_ENVIRONMENT | {
        "PATH": f"{_BIN}:{os.environ['PATH']}",
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_AUTH_TOKEN": token,
    }


def main() -> None:
    token = secrets.token_hex(32)
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, network(3) as (head, *workers):
        homes = {host: Path(scratch, host.address[-1]) for host in (head, *workers)}

        def start_node(host: Host, *flags: str) -> None:
            sizes = ["--num-cpus=1", f"--object-store-memory={runtime.OBJECT_STORE}"]
            command = [_BIN / "ray", "start", f"--node-ip-address={host.address}", *sizes, *flags]
            # Every node has the head's paths, with a folder of its own behind them.
            environment = node_environment(homes[host], token) | node_environment(
                homes[head], token
            )
            apart = ["unshare", "--mount", "sh", "-c", 'mount --bind "$1" "$2"; shift 2; exec "$@"']
            host.run(*apart, "sh", homes[host], homes[head], *command, env=environment)

        def submit(*flags: str) -> str:
            return head.run(
                *LAUNCH, "submit", "ray", *flags, env=node_environment(homes[head], token)
            )

        def advance(steps: int) -> int:
            goal = steps_logged(run) + steps
            try:
                wait_until(lambda: steps_logged(run) >= goal, 90)
            except TimeoutError:
                print(submit("--stop", job), submit("--follow", job))
                raise
            return steps_logged(run)

        def wire() -> int:
            return sum(host.wire_bytes()[0] for host in (head, *workers))

        start_node(head, "--head")
        start_node(workers[0], f"--address={head.address}:6379")
        run = homes[head] / "qfleet-runs/pong"
        print(sent := submit(*_RUN, *sys.argv[1:], "--no-wait"))
        job = re.findall(r"Sent job ([\w-]+)", sent)[0]

        advance(2000)
        start_node(workers[1], f"--address={head.address}:6379")
        steps, before = advance(10_000), [host.wire_bytes() for host in (head, *workers)]
        total = wire()
        steps = advance(10_000) - steps
        for host, (sent_before, got_before) in zip((head, *workers), before, strict=True):
            out, into = host.wire_bytes()
            out, into = (out - sent_before) // steps, (into - got_before) // steps
            print(f"{host.address}: sends {out:,}, receives {into:,} bytes a step")
        print(f"on the wire in all: {(wire() - total) / steps:,.0f} bytes a step")

        workers[0].power_off()
        lost = time.monotonic()
        advance(5000)
        print(f"5,000 steps further {time.monotonic() - lost:.0f} s after a worker node was lost")
        print(submit("--stop", job), log := submit("--follow", job), sep="")
        print(again := submit(*_RUN, *sys.argv[1:]))

        summary = read_json(RunDir(run).summary)
        stored = b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file())
        leaked = token in log + again or token.encode() in stored
        print(f"{summary['status']} at step {summary['steps']:,}; token leaked: {leaked}")
        sys.exit(summary["status"] != "finished" or leaked)


if __name__ == "__main__":
    main()
