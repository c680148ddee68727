"""Runs a job through Ray's Jobs API. Ray's client finds the cluster's token by itself."""

import asyncio
import contextlib
import importlib.util
import logging
import os
import posixpath
import secrets
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import yaml

from qfleet.backends import runtime
from qfleet.errors import QfleetError, RunFailed
from qfleet.submit.job import Job

_HOME = "~/qfleet-runs"  # a job's own folder is a cache, which Ray may clear


@contextlib.contextmanager
def _client(url: str) -> Iterator[Any]:
    if not importlib.util.find_spec("aiohttp"):
        raise QfleetError("Ray's Jobs API needs more of Ray: pip install 'ray[default]'")
    from ray.job_submission import JobSubmissionClient

    logging.disable(logging.INFO)
    try:
        with mock.patch.dict(os.environ):
            for override in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # they would beat --url
                os.environ.pop(override, None)
            client = JobSubmissionClient(url)
        yield client
    except QfleetError:
        raise
    except Exception as error:
        raise QfleetError(f"the Ray cluster at {url}: {' '.join(str(error).split())}") from error


def submit(job: Job, url: str, python: str, no_wait: bool, dry_run: bool) -> None:
    run_dir = job.run_dir
    folder = (
        run_dir if run_dir and run_dir[0] == "~" else posixpath.join(_HOME, run_dir or job.name)
    )
    entrypoint = shlex.join(job.command(python, folder))
    job_id = f"{job.name}-{secrets.token_hex(2)}"
    with tempfile.TemporaryDirectory() as code:
        job.stage(Path(code))
        if dry_run:
            files = sorted(os.listdir(code))
            sent = {
                "url": url,
                "entrypoint": entrypoint,
                "working_dir": files,
                "env_vars": runtime.JOB_ENVIRONMENT,
            }
            print(yaml.safe_dump(sent, sort_keys=False, width=10_000), end="")
        else:
            with _client(url) as client:
                environment = {"working_dir": code, "env_vars": runtime.JOB_ENVIRONMENT}
                client.submit_job(
                    entrypoint=entrypoint, submission_id=job_id, runtime_env=environment
                )
            print(
                f"Sent job {job_id}. To stop it:\n"
                f"  qfleet submit ray --url {shlex.quote(url)} --stop {job_id}"
            )
    print(
        f"# Results land in {folder} on the head node. The same command continues them.", flush=True
    )
    if not dry_run and not no_wait:
        follow(url, job_id)


def follow(url: str, job_id: str) -> None:
    """Ctrl-C ends the following, not the job."""

    async def tail() -> None:
        async for lines in client.tail_job_logs(job_id):
            print(lines, end="", flush=True)

    with _client(url) as client:
        asyncio.run(tail())
        if _wait(client, job_id) == "FAILED":
            raise RunFailed(f"job {job_id} failed; its log has the cause.")


def status(url: str, job_id: str) -> None:
    with _client(url) as client:
        print(f"{job_id}: {client.get_job_status(job_id).value.lower()}")


def stop(url: str, job_id: str) -> None:
    with _client(url) as client:
        client.stop_job(job_id)
        print(f"{job_id}: {_wait(client, job_id).lower()}")


def _wait(client: Any, job_id: str) -> str:
    while not (state := client.get_job_status(job_id)).is_terminal():
        time.sleep(0.5)
    return str(state.value)
