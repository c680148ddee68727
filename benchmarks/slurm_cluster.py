"""Submits a job to a real Slurm, with a time limit that it has to requeue through.

    python -m benchmarks.slurm_cluster --nodes 2 [--gpu]

Each node has its own network namespace. Needs root, iproute2, munge, slurmctld, slurmd and the
Slurm client; nothing of the machine's own Slurm or munge is used. Tasks are bound to their cores.
With `--gpu`, every node offers a GPU, for which the tests' stand-in trains.
"""

import argparse
import os
import re
import secrets
import socket
import sys
import tempfile
from pathlib import Path

from benchmarks.common import LAUNCH, steps_logged, use_stand_in, wait_until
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
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
GresTypes=gpu
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SchedulerParameters=sched_interval=2,bf_interval=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--gpu", action="store_true")
    nodes, gpu = (options := parser.parse_args()).nodes, options.gpu
    if gpu:
        use_stand_in()

    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, network(nodes) as hosts:
        folder, head = Path(scratch), hosts[0]
        config = _CONFIG.format(
            folder=folder, controller=socket.gethostname().partition(".")[0], address=head.address
        )
        for index, host in enumerate(hosts):
            config += (
                f"NodeName=n{index} NodeAddr={host.address} CPUs=2 RealMemory=9000 Gres=gpu:1\n"
            )
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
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
        job = ["--nodes", nodes, "--cpus", 2, "--time", 3, "--notice", 90, "--gpus", int(gpu)]
        flags = ["--env", "Pong", "--minutes", 2, "--step-limit", 500, "--run-dir", run.path]
        print(head.run(*LAUNCH, "submit", "slurm", *job, *flags, cwd=folder), flush=True)
        wait_until(lambda: steps_logged(run.path), pause=1)
        print(used := head.run("sinfo", "-hN", "-O", "NodeList,GresUsed:40"), flush=True)
        reserved = len(re.findall(r"gpu:(?:\S+?:)?1\b", used))
        wait_until(lambda: not head.run("squeue", "-h"), 900, pause=2)

        print(log := run.path.with_suffix(".log").read_text())
        cores = re.findall(r"Ray node \S+ (\d+) cores", log)
        print(f"GPUs reserved: {reserved}; cores of each Ray node: {cores}")
        facts = head.run("scontrol", "show", "job").split()
        print(*(fact for fact in facts if fact.startswith(("JobState=", "Restarts=", "ExitCode="))))
        finished = read_json(run.summary)["status"] == "finished"
        requeued = "JobState=COMPLETED" in facts and "Restarts=0" not in facts
        sys.exit(not (finished and requeued and reserved == gpu and set(cores) <= {"2"}))


if __name__ == "__main__":
    main()
