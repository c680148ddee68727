"""Sends a job to Slurm. Its nodes must share this Python and the run folder."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from qfleet.backends import runtime
from qfleet.errors import QfleetError
from qfleet.submit.job import TEMPLATES, Job


def _seconds(limit: str) -> int:
    """Of a Slurm time: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    days, _, clock = limit.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return int(days or 0) * 86_400 + sum(
        part * unit for part, unit in zip(parts, units, strict=False)
    )


def submit(
    job: Job,
    *,
    time: str,
    nodes: int,
    cpus: int,
    memory: int,
    notice: int,
    sbatch: list[str],
    dry_run: bool,
) -> None:
    # Slurm may give notice up to a minute early, and a turn without work would requeue for ever.
    if 0 < _seconds(time) < notice + 90:
        raise QfleetError(
            f"--time {time} leaves no time to train before the --notice of {notice} s."
        )
    folder = Path(job.run_dir or f"runs/{job.name}").expanduser().absolute()
    log = folder.with_name(f"{folder.name}.log")

    def part(count: int) -> list[str]:
        sizes = [f"--nodes={count}", f"--cpus-per-task={cpus}", f"--mem={memory}G"]
        return [*sizes, "--ntasks-per-node=1", f"--time={time}"]

    # A heterogeneous job, so that only the first node has GPUs.
    apart = job.gpus and nodes > 1 and not job.gpus_everywhere
    command = [
        *("sbatch", "--parsable", f"--job-name={job.name}", f"--signal=B:USR1@{notice}"),
        f"--output={str(log).replace('%', '%%')}",
        *part(1 if apart else nodes),
        *[f"--gpus-per-node={job.gpus}"] * bool(job.gpus),
        *sbatch,
        *([":", *part(nodes - 1), "--no-kill", *sbatch] if apart else []),
    ]
    words = [sys.executable, "-P", "-m", "qfleet.submit.slurm_turn", str(folder), *job.flags]
    template = (TEMPLATES / "job.sbatch").read_text()
    script = template.format(root=shlex.quote(str(runtime.ROOT)), command=shlex.join(words))
    if dry_run:
        print(f"{shlex.join(command)} <<'SCRIPT'\n{script}SCRIPT")
    else:
        if not shutil.which("sbatch"):
            raise QfleetError("sbatch is not on the PATH; submit from a Slurm login node.")
        log.parent.mkdir(parents=True, exist_ok=True)
        done = subprocess.run(command, input=script, capture_output=True, text=True)
        if done.returncode:
            raise QfleetError(" ".join(done.stderr.split()))
        number = done.stdout.strip().partition(";")[0]
        print(f"Sent Slurm job {number}. Its log is {log}; `scancel {number}` stops it.")
    print(f"# Results land in {folder}. The same command continues them.")
