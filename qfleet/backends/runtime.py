"""Starts a private Ray, or joins one, and leaves this process as it was found."""

import contextlib
import functools
import importlib.util
import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from qfleet.errors import QfleetError
from qfleet.planning.machine import Machine

ROOT = Path(__file__).parents[2]  # holds our packages
PACKAGES = ("qfleet", "actors", "learner", "replay")

OBJECT_STORE = 400_000_000  # bytes; it holds a few replies and weights, not the replay

_LONGEST_TMPDIR = 26  # bytes; Ray's sockets add up to 77, and a socket's path may have 103

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Without these glibc returns each batch's memory to the system, and faults it in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
JOB_ENVIRONMENT = _QUIET | _ALLOCATOR | {"PYTHONUNBUFFERED": "1", "RAY_JOB_STOP_WAIT_TIME_S": "30"}


def _ignore(*_: object, **__: object) -> None:
    pass


def import_path() -> dict[str, str]:
    """The variable that lets a child process import what this one can, from any folder."""
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def in_submitted_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def on_cluster(address: str | None) -> bool:
    """Whether the run is to use a Ray that it does not start."""
    ray = sys.modules.get("ray")
    return bool(address) or in_submitted_job() or bool(ray and ray.is_initialized())


def check_address(address: str | None) -> None:
    """Ray itself would go on trying for minutes."""
    if address in (None, "auto"):
        return
    try:
        place = urllib.parse.urlsplit(f"//{address}")
        if not place.port or place.path:
            raise ValueError("expected HOST:PORT of its head, or auto")
        socket.create_connection((place.hostname, place.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise QfleetError(f"cannot reach a Ray cluster at {address}: {error}.") from error


def own_modules(names: Iterable[str]) -> list[Path]:
    """The file or folder of each `module:name`, unless it is an installed package."""
    modules = {name.rpartition(":")[0].partition(".")[0] for name in names} - {""}
    found = filter(None, map(importlib.util.find_spec, sorted(modules)))
    paths = [Path(next(iter(f.submodule_search_locations or []), f.origin or "")) for f in found]
    return [path for path in paths if "site-packages" not in path.parts]


@contextlib.contextmanager
def connected(
    address: str | None, machine: Machine, workers: int, imports: list[str], gpus: int = 0
) -> Iterator[None]:
    """A Ray of our own is told its `gpus`: it may miss a card that PyTorch can use."""
    import ray
    from ray._private import ray_constants, utils, worker

    if ray.is_initialized():  # the caller's
        yield
        return
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _QUIET))
        stack.enter_context(
            mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        )
        # The driver answers SIGTERM itself, and says in one line what became of a role.
        stack.enter_context(mock.patch.object(worker, "print_to_stdstream", new=_ignore))
        stack.enter_context(mock.patch.object(utils, "set_sigterm_handler", new=_ignore))
        if not on_cluster(address):
            options |= stack.enter_context(private(machine, workers, gpus))
            options["_temp_dir"] = stack.enter_context(_scratch_folder())
        elif in_submitted_job():  # the job brought the code along
            options["address"] = address or "auto"
        else:
            code = [*(ROOT / name for name in PACKAGES), *own_modules(imports)]
            modules = list(map(str, code))
            options["runtime_env"] = {"py_modules": modules, "env_vars": _ALLOCATOR}
            options["address"] = address
            if address and ":" in address:
                stack.enter_context(facing(address))
        stack.callback(ray.shutdown)
        try:
            # Ray puts the current folder first on its workers' path, so it must not be the user's.
            with contextlib.chdir(ROOT):
                ray.init(**options)
        except Exception as error:
            what = f"join the Ray cluster at {address}" if address else "start Ray"
            raise QfleetError(f"cannot {what}: {str(error).strip()}") from error
        if threading.current_thread() is threading.main_thread():
            # Ray's core has put a handler in front of ours, which prints a stack dump.
            signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        yield


@contextlib.contextmanager
def _scratch_folder() -> Iterator[str]:
    """For Ray's sockets and logs. It is kept only if the run fails."""
    parent = os.path.abspath(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())
    if len(os.fsencode(parent)) > _LONGEST_TMPDIR or not os.path.isdir(parent):
        parent = "/tmp"
    folder = tempfile.mkdtemp(prefix="ray-", dir=parent)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


def free_cores() -> dict[str, float]:
    """Of each node of the cluster."""
    from ray._private.state import available_resources_per_node

    return {key: node.get("CPU", 0) for key, node in available_resources_per_node().items()}


def facing(address: str) -> contextlib.AbstractContextManager[Any]:
    """In here Ray learns its own IP from the route to this address, not to a public DNS."""
    from ray._private import services

    find = services.node_ip_address_from_perspective  # type: ignore[attr-defined]
    return mock.patch.object(services, find.__name__, lambda given=None: find(given or address))


@contextlib.contextmanager
def without_extras() -> Iterator[None]:
    """A node started in here has none of the servers that a run does not need.

    No flag turns the API server off, and even with no dashboard it asks cloud metadata addresses
    where it is. The node's agent is the small one that Ray starts when it has no dashboard.
    """
    from ray._private import utils
    from ray._private.node import Node

    servers = ("api_server", "monitor", "log_monitor", "ray_client_server")
    stand_ins: dict[str, Any] = {f"start_{server}": mock.DEFAULT for server in servers}
    with (
        mock.patch.multiple(Node, **stand_ins),
        mock.patch.object(utils, "get_dashboard_dependency_error", return_value=ImportError()),
    ):
        yield


@contextlib.contextmanager
def private(machine: Machine, workers: int, gpus: int = 0) -> Iterator[dict[str, Any]]:
    """Options for a Ray that listens on loopback, wants a fresh token and contacts nothing.

    The constants are patched besides the variables since a notebook may have imported Ray already.
    """
    from ray._private import ray_constants, services
    from ray._private.authentication_test_utils import reset_auth_token_state

    environment = _ALLOCATOR | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # or Ray would write one to the user's home
        "RAY_DISABLE_DOCKER_CPU_WARNING": "1",
        "RAY_worker_niceness": "0",
        "RAY_task_events_report_interval_ms": "0",  # they would cost each call time and memory
        **import_path(),
        "no_grpc_proxy": "127.0.0.1,localhost",
    }
    options = {
        "address": "local",
        "num_cpus": workers,
        "num_gpus": gpus,
        "include_dashboard": False,
        "object_store_memory": OBJECT_STORE,
    }
    if machine.shared_memory < OBJECT_STORE:
        options["_plasma_directory"] = tempfile.gettempdir()
    # A signal to our process group should leave Ray up for the last checkpoint. Only on Linux do
    # its processes die with ours without being in that group.
    apart: dict[str, Any] = {"process_group": 0} if sys.platform == "linux" else {}
    try:
        with (
            mock.patch.object(
                services, "ConsolePopen", functools.partial(services.ConsolePopen, **apart)
            ),
            mock.patch.dict(os.environ, environment),
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            without_extras(),
        ):
            reset_auth_token_state()
            yield options
    finally:
        reset_auth_token_state()
