"""The flags of `qfleet submit`."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qfleet.cli.flags import Parser, count
from qfleet.config.schema import Settings, fields
from qfleet.errors import QfleetError

if TYPE_CHECKING:
    from qfleet.submit.job import Job

_OVERVIEW = """usage: qfleet submit ray|slurm|kuberay --env NAME [options]

  ray      Through the Jobs API of a running Ray cluster.
  slurm    As a Slurm job that checkpoints and requeues before its time limit.
  kuberay  As a RayJob manifest with a Dockerfile.

Each has its own --help, and takes all the flags of a training run."""


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ArgumentTypeError(f"expected {expected}")
        return text

    return read


def _read(parser: Parser, words: list[str]) -> tuple[dict[str, Any], Callable[..., "Job"]]:
    """The command's own options, and what makes the job from the rest and a number of nodes."""
    parser.usage = f"{parser.prog} --env NAME [options]"
    parser.add_argument("--dry-run", action="store_true", help="Print what would be sent.")
    parser.add_settings(Settings)
    options = parser.read(words)
    values = {key: options.pop(key) for key, _ in fields(Settings) if key in options}
    source, gpus = options.pop("config"), options.pop("gpus", None)

    def prepare(nodes: int | None = None) -> "Job":
        from qfleet.submit.job import Job, Request

        request = Request(nodes, options["cpus"], options["memory"], gpus) if nodes else None
        return Job.prepare(values, source, request)

    return options, prepare


def _add_sizes(parser: Parser, node: str) -> None:
    each = f"each {node}. Default:"
    parser.add_argument("--cpus", type=count(1, 10_000), default=4, help=f"Of {each} 4.")
    parser.add_argument("--memory", type=count(1, 100_000), default=8, help=f"GB of {each} 8.")
    parser.add_argument(
        "--gpus", type=count(0, 64), help=f"Of the first {node}, or of each: one for each learner."
    )


def _ray(words: list[str]) -> None:
    parser = Parser("qfleet submit ray", "Send a run to a Ray cluster, and follow its log.")
    url = _matching(r"https?://\S+", "the dashboard's address, such as http://head:8265")
    parser.add_argument(
        "--url", type=url, default="http://127.0.0.1:8265", help="The cluster's dashboard."
    )
    parser.add_argument("--python", default="python", help="The interpreter on the cluster.")
    parser.add_argument("--no-wait", action="store_true", help="Return once the job is sent.")
    about = parser.add_mutually_exclusive_group()
    about.add_argument("--status", metavar="JOB", help="Say how a job is doing.")
    about.add_argument("--follow", metavar="JOB", help="Follow a job's log.")
    about.add_argument("--stop", metavar="JOB", help="Stop a job, which saves a checkpoint.")
    options, prepare = _read(parser, words)
    from qfleet.submit import ray_job

    for action in (ray_job.status, ray_job.follow, ray_job.stop):
        if job_id := options.pop(action.__name__):
            return action(options["url"], job_id)
    ray_job.submit(prepare(), **options)


def _slurm(words: list[str]) -> None:
    parser = Parser("qfleet submit slurm", "Send a run to Slurm. It requeues itself until it ends.")
    time = _matching(r"(\d+-)?\d+(:\d+){0,2}", "minutes, or HOURS:MINUTES:SECONDS")
    parser.add_argument("--time", type=time, default="4:00:00", help="Time limit of each turn.")
    parser.add_argument("--nodes", type=count(1, 10_000), default=1, help="Default: 1.")
    _add_sizes(parser, "node")
    parser.add_argument(
        "--notice",
        type=count(10, 3600),
        default=60,
        help="Seconds before the limit to stop. Default: 60.",
    )
    parser.add_argument(
        "--sbatch",
        action="append",
        default=[],
        metavar="OPTION",
        help="For sbatch, as in --sbatch=--partition=gpu.",
    )
    options, prepare = _read(parser, words)
    from qfleet.submit import slurm

    slurm.submit(prepare(options["nodes"]), **options)


def _kuberay(words: list[str]) -> None:
    parser = Parser("qfleet submit kuberay", "Write a RayJob manifest, and its image's Dockerfile.")
    image = _matching(r"\w[\w./:-]*", "an image's name, with or without a tag")
    claim = _matching(r"[a-z0-9][a-z0-9.-]*", "a PersistentVolumeClaim's name")
    parser.add_argument(
        "--image", type=image, required=True, help="Its name. A hash of its content joins the tag."
    )
    parser.add_argument(
        "--claim", type=claim, required=True, help="The volume claim that keeps the runs."
    )
    parser.add_argument(
        "--workers", type=count(0, 10_000), default=0, help="Pods beside the head. Default: 0."
    )
    _add_sizes(parser, "pod")
    parser.add_argument("--out", type=Path, help="A new folder. Default: named after the run.")
    options, prepare = _read(parser, words)
    from qfleet.submit import kuberay

    kuberay.submit(prepare(1 + options["workers"]), **options)


def submit(words: list[str]) -> None:
    """Send a run to a Ray cluster, to Slurm or to KubeRay."""
    targets = {"ray": _ray, "slurm": _slurm, "kuberay": _kuberay}
    if words[:1] in ([], ["-h"], ["--help"]):
        print(_OVERVIEW)
    elif words[0] in targets:
        targets[words[0]](words[1:])
    else:
        raise QfleetError("say where to: qfleet submit ray, slurm or kuberay.")
