"""Submits a job to a real Slurm, with a time limit that it has to requeue through.

    python -m benchmarks.slurm_cluster --nodes 2

Each node has its own network namespace. Needs root, iproute2, munge, slurmctld, slurmd and the
Slurm client; nothing of the machine's own Slurm or munge is used.
"""

import argparse
import os
import secrets
import socket
import sys
import tempfile
from pathlib import Path

from benchmarks.common import LAUNCH, wait_until
from benchmarks.hosts import network
from qfleet.storage.run_dir import RunDir, read_json

_CONFIG = """
ClusterName=qfleet
SlurmctldHost={controller}({address})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
SlurmdParameters=config_overrides
CommunicationParameters=NoAddrCache
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SchedulerParameters=sched_interval=2,bf_interval=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2)
    nodes = parser.parse_args().nodes

    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, network(nodes) as hosts:
        folder, head = Path(scratch), hosts[0]
        config = _CONFIG.format(
            folder=folder, controller=socket.gethostname().partition(".")[0], address=head.address
        )
        for index, host in enumerate(hosts):
            config += f"NodeName=n{index} NodeAddr={host.address} CPUs=2 RealMemory=9000\n"
        (folder / "slurm.conf").write_text(config)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        os.environ["SLURM_CONF"] = str(folder / "slurm.conf")

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "log", "seed")]
        head.run("munged", "--force", f"--socket={folder}/munge.socket", *files)
        head.run("slurmctld")
        for index, host in enumerate(hosts):
            (folder / f"spool-n{index}").mkdir()
            host.run("slurmd", "-N", f"n{index}")
        wait_until(lambda: head.run("sinfo", "-h", "-o", "%t").split() == ["idle"], pause=1)

        run = RunDir(folder / "my run")
        job = ["--nodes", nodes, "--cpus", 2, "--time", 3, "--notice", 90]
        flags = ["--env", "Pong", "--minutes", 2, "--step-limit", 500, "--run-dir", run.path]
        print(head.run(*LAUNCH, "submit", "slurm", *job, *flags, cwd=folder), flush=True)
        wait_until(lambda: not head.run("squeue", "-h"), 900, pause=2)

        print(run.path.with_suffix(".log").read_text())
        facts = head.run("scontrol", "show", "job").split()
        print(*(fact for fact in facts if fact.startswith(("JobState=", "Restarts=", "ExitCode="))))
        finished = read_json(run.summary)["status"] == "finished"
        sys.exit(not finished or "Restarts=0" in facts or "JobState=COMPLETED" not in facts)


if __name__ == "__main__":
    main()
