"""Checks that a run can work, and then starts its roles in the way that it asks for."""

import contextlib
import functools
import logging
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from learner.hardware import deterministic_kernels, using_threads
from learner.spec import NetworkSpec
from qfleet.backends import runtime
from qfleet.backends.eval_worker import EvalWorker
from qfleet.backends.protocol import Backend, EvalHost
from qfleet.backends.tabular import TabularBackend
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.rules import check_tabular_run
from qfleet.config.schema import Settings, TabularRun
from qfleet.monitoring.display import Display
from qfleet.planning.machine import Machine
from qfleet.planning.plan import Plan, make_plan
from qfleet.storage.checkpoints import Snapshot
from qfleet.storage.run_dir import RunDir

_FEW_CORES = 3


class Launcher(Protocol):
    network: NetworkSpec
    cores: int | None  # None where the roles take turns
    eval_cost: float  # of an evaluation's step, as a share of a training step's
    is_cramped: bool  # whether the evaluator has no core but those of the roles that train
    checkpoint_seconds: float
    facts: dict[str, str]

    def connected(self) -> contextlib.AbstractContextManager[EvalHost]:
        """In here, backends can be made."""

    def make_backend(self, start: Snapshot | None, stopping: Callable[[], bool]) -> Backend: ...


def make_launcher(config: ResolvedConfig[Any], display: Display) -> Launcher:
    """Raises QfleetError for a run that cannot work. Nothing is started or written."""
    if isinstance(config.settings, TabularRun):
        return _TabularLauncher(config, display)
    settings: Settings = config.settings
    on_cluster = not settings.deterministic and runtime.on_cluster(settings.address)
    machine = Machine.measure(RunDir(settings.run_dir or "runs").path)
    plan = make_plan(config, machine, on_cluster)
    runtime.check_address(settings.address)
    return _LockstepLauncher(plan) if settings.deterministic else _RayLauncher(plan, on_cluster)


class _InProcess:
    """An evaluator that takes its turn with the other roles."""

    def __init__(self, worker: EvalWorker) -> None:
        self.worker = worker

    def call[T](self, work: Callable[[EvalWorker], T], cancelled: Callable[[], bool]) -> T:
        return work(self.worker)

    def close(self) -> None:
        self.worker.close()


class _TabularLauncher:
    cores: int | None = None
    checkpoint_seconds, eval_cost, is_cramped = 30.0, 1.0, False

    def __init__(self, config: ResolvedConfig[TabularRun], display: Display) -> None:
        check_tabular_run(config)
        self._config, self._display, settings = config, display, config.settings
        spaces = config.spaces
        self.network = NetworkSpec(
            list(spaces.shape), spaces.actions, states=True, encoding=spaces.encoding
        )
        self.facts: dict[str, str] = {}
        self._worker = EvalWorker(config.env, settings.tabular.gamma, settings.lake.hole_penalty)

    def connected(self) -> contextlib.AbstractContextManager[EvalHost]:
        return contextlib.closing(_InProcess(self._worker))

    def make_backend(self, start: Snapshot | None, stopping: Callable[[], bool]) -> Backend:
        solver = None
        with self._display.extra("exact figures"):
            solver = self._worker.solver
        return TabularBackend(self._config, start, solver)


class _NetworkLauncher:
    cores: int | None = None
    is_cramped = False

    def __init__(self, plan: Plan) -> None:
        self._plan, settings = plan, plan.settings
        self.network, self.facts = plan.collector.network, plan.describe()
        self.checkpoint_seconds = settings.checkpoint_seconds
        self.eval_cost = plan.costs.playing_share(plan.config.env.known_seconds)
        self._make_worker = functools.partial(
            EvalWorker, plan.collector.env, settings.learner.gamma, settings.lake.hole_penalty
        )


class _LockstepLauncher(_NetworkLauncher):
    @contextlib.contextmanager
    def connected(self) -> Iterator[EvalHost]:
        evaluator = _InProcess(self._make_worker())
        kernels = deterministic_kernels() if self._plan.device.gpu else contextlib.nullcontext()
        with using_threads(self._plan.shares.threads), kernels, contextlib.closing(evaluator):
            yield evaluator

    def make_backend(self, start: Snapshot | None, stopping: Callable[[], bool]) -> Backend:
        from qfleet.backends.lockstep import Lockstep  # imports torch

        return Lockstep(self._plan, start)


class _RayLauncher(_NetworkLauncher):
    def __init__(self, plan: Plan, on_cluster: bool) -> None:
        super().__init__(plan)
        self.cores, self._on_cluster = plan.machine.cores, on_cluster
        self.is_cramped = not on_cluster and self.cores <= _FEW_CORES

    @contextlib.contextmanager
    def connected(self) -> Iterator[EvalHost]:
        logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)
        with warnings.catch_warnings():  # Ray's import asks a notebook for widgets, in both ways
            warnings.filterwarnings("ignore", "IProgress not found")
            from qfleet.backends.remote_evaluator import RemoteEvaluator

        plan, settings = self._plan, self._plan.settings
        evaluator = RemoteEvaluator(self._make_worker, settings.hang_seconds)
        workers = plan.shares.actors + plan.shares.learners + 1
        gpus = plan.shares.learners * plan.device.gpu
        with (
            runtime.connected(settings.address, plan.machine, workers, settings.imports, gpus),
            contextlib.closing(evaluator),
        ):
            if plan.machine.cores > workers + 1:  # its start then delays no other role's
                evaluator.prepare(settings.eval.episodes)
            yield evaluator

    def make_backend(self, start: Snapshot | None, stopping: Callable[[], bool]) -> Backend:
        from qfleet.backends.fleet import Fleet

        return Fleet(self._plan, start, self._on_cluster, stopping)
