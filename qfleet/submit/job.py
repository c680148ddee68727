"""A run as something to send: its flags, its name and its code."""

import math
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from learner.gpu import Gpu
from qfleet.config.layers import PRESETS
from qfleet.config.names import digest, own_settings, slug
from qfleet.config.resolve import ResolvedConfig, resolve
from qfleet.config.rules import check_network_run
from qfleet.config.schema import Settings
from qfleet.errors import NoRoom, QfleetError
from qfleet.planning.machine import Machine
from qfleet.planning.plan import make_plan
from qfleet.storage.run_dir import find_origin

TEMPLATES = PRESETS / "cluster"


class Request(NamedTuple):
    """What a job asks a scheduler for."""

    nodes: int
    cpus: int  # on each node
    memory: int  # GB on each node
    gpus: int | None  # on the first node, or on each. None: one for each learner, if on cuda

    def machine(self) -> Machine:
        """The first node, as it will be once it is granted."""
        memory, gpu = self.memory * 2**30, Gpu("the job's GPU", self.gpus) if self.gpus else None
        return Machine(self.cpus, memory, memory, sys.maxsize, bool(gpu), lambda: gpu)


@dataclass(frozen=True)
class Job:
    name: str  # the same for the same run, so that sending it again continues it
    imports: list[str]
    flags: list[str]  # they need no file of the sender's
    run_dir: str | None  # if one was asked for
    gpus: int  # on the first node
    init_from: str | None
    gpus_everywhere: bool = False  # whether each node has as many

    @classmethod
    def prepare(cls, values: dict[str, Any], source: str | None, request: Request | None) -> Self:
        """Check and plan the run here, before anything is sent. A Ray cluster has no `request`."""
        run_dir = values.pop("run_dir", None)
        config = resolve(Settings, values, source, find_origin=find_origin)
        for key in ("address", "tensorboard"):
            if getattr(config.settings, key):
                raise QfleetError(f"a submitted run takes no --{key}.")
        if request and request.gpus:
            implied: dict[str, Any] = {"device": "cuda"} if config.settings.device == "auto" else {}
            if request.gpus > 1 and not config.settings.learners:
                implied["learners"] = request.gpus
            config = resolve(Settings, values | implied, source, find_origin=find_origin)
        needed = (config.settings.learners or 1) * (config.settings.device == "cuda")
        gpus = (request and request.gpus) or needed
        if request:
            _check_request(config, request, needed)
        else:
            check_network_run(config)

        name = f"{slug(config.env.name)}-{digest(own_settings(config))}"
        settings = config.settings
        run_dir = run_dir or settings.run_dir
        flags = config.flags()
        return cls(name, settings.imports, flags, run_dir, gpus, settings.init_from, gpus < needed)

    def command(self, python: str, run_dir: str, module: str = "qfleet") -> list[str]:
        return [python, "-m", module, *self.flags, f"--run-dir={run_dir}"]

    def stage(self, folder: Path) -> None:
        """Copy our code, and the user's environment, to where `python -m qfleet` finds them."""
        from qfleet.backends import runtime

        if self.init_from:
            raise QfleetError(
                "only Slurm shares your disk, so this job could not read --init-from."
            )
        own = runtime.own_modules(self.imports)
        for path in (*(runtime.ROOT / name for name in runtime.PACKAGES), PRESETS, *own):
            if path.is_dir():
                shutil.copytree(
                    path, folder / path.name, ignore=shutil.ignore_patterns("__pycache__")
                )
            else:
                shutil.copy(path, folder)


def _check_request(config: ResolvedConfig[Settings], request: Request, needed: int) -> None:
    """`needed` is the number of GPUs that the learners take."""
    settings, gpus = config.settings, needed if request.gpus is None else request.gpus
    if bool(gpus) != bool(needed):
        raise QfleetError(f"--gpus {gpus} contradicts device = {settings.device}.")
    if needed not in (gpus, gpus * request.nodes):
        everywhere = f", or {gpus * request.nodes} with as many on each node" * (request.nodes > 1)
        raise QfleetError(
            f"each learner takes one GPU, so --gpus {gpus} needs --learners {gpus}{everywhere}."
        )
    if request.nodes > 1:
        if settings.deterministic:
            raise QfleetError("a deterministic run stays in one process, so it takes one node.")
        check_network_run(config)
        # The first node is planned with its own learners. The actors are spread over all.
        here = gpus or math.ceil((settings.learners or 1) / request.nodes)
        size = settings.learner.batch_size // (settings.learners or 1) * here
        learner = settings.learner.model_copy(update={"batch_size": size})
        first = {"actors": None, "learners": here, "learner": learner}
        config = replace(config, settings=settings.model_copy(update=first))
    try:
        make_plan(config, request._replace(gpus=gpus).machine(), on_cluster=False)
    except NoRoom as error:
        raise QfleetError(f"with --memory {request.memory}: {error}") from None
