"""Training one run, or many."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from qfleet.api.options import Options, PathLike
from qfleet.config.environment import EnvFactory, split_factory
from qfleet.config.resolve import resolve
from qfleet.config.schema import Common, Settings, TabularRun, flatten
from qfleet.errors import QfleetError, check_platform
from qfleet.results import Result, Tuning
from qfleet.storage.run_dir import find_origin, find_run

if TYPE_CHECKING:
    import torch

Encoder = str | Callable[..., "torch.nn.Module"]


def train(
    env: str | EnvFactory | None = None,
    *,
    config: PathLike | None = None,
    encoder: Encoder | None = None,
    tabular: bool | dict[str, Any] = False,
    callback: Callable[[Mapping[str, float]], Any] | None = None,
    quiet: bool = False,
    **settings: Unpack[Options],
) -> Result:
    """Train as the command line does, and return the summary.

    Args:
        env: A name, or a function that returns a new gymnasium environment.
        config: A preset's name or a YAML file.
        encoder: Short for `learner={"encoder": ...}`.
        tabular: Learn a table rather than a network. A dict in its place sets that section too.
        callback: Gets each row of the metrics. If it returns False, the run is saved and scored.
        quiet: Print nothing.
        settings: Any setting, with a dict for a section: `steps=10_000, learner={"lr": 1e-3}`.

    Raises:
        QfleetError: For bad input, and for a run that fails.
        Interrupted: A KeyboardInterrupt, after Ctrl-C. The run is saved, and it has the `result`.
        Terminated: A SystemExit, likewise after SIGTERM or SIGHUP.
    """
    from qfleet.monitoring.display import Display

    check_platform()
    started, display = time.monotonic(), Display(quiet)
    values = _values(settings, env=env, config=config)
    if isinstance(tabular, dict):
        values["tabular"] = tabular
    schema: type[Common] = TabularRun if tabular or tabular == {} else Settings
    if encoder and schema is TabularRun:
        raise QfleetError("a table takes no encoder.")
    if encoder:
        values["learner.encoder"] = encoder
    if not (callback is None or callable(callback)):
        raise QfleetError("callback should be a function that takes a row of the metrics.")
    source, factory = values.pop("config", None), split_factory(values)
    resolved = resolve(schema, values, source, factory, find_run, find_origin)
    from qfleet.training import driver

    return driver.train(resolved, display, started, callback)


def sweep(
    env: str | EnvFactory | Sequence[str | EnvFactory] | None = None,
    *,
    seeds: Sequence[int] | None = None,
    config: PathLike | Sequence[PathLike] | None = None,
    run_dir: PathLike | None = None,
    parallel: int | None = None,
    dry_run: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> list[Result]:
    """Train every combination, as many at once as fit. The same call carries on where it stopped.

    Args:
        seeds: By default 0, 1 and 2.
        run_dir: The sweep's folder.
        parallel: Runs at once.
        dry_run: List the runs, and start none.
        settings: As for `train`, with a list for each that varies: `learner={"lr": [1e-3, 1e-4]}`.

    Raises:
        QfleetError: For bad input, and at the end if a run failed.
        Interrupted: After Ctrl-C, with every run saved. SIGTERM and SIGHUP raise Terminated.
    """
    from qfleet.monitoring.display import Display
    from qfleet.sweeps import driver, grid

    check_platform()
    values = _values(settings, env=env, seed=seeds, config=config, run_dir=run_dir)
    return driver.run(grid.expand(grid.axes_of(values)), parallel, dry_run, Display(quiet))


def tune(
    env: str | EnvFactory | None = None,
    *,
    space: PathLike | Mapping[str, Any] | None = None,
    trials: int = 30,
    fresh_seeds: int = 3,
    config: PathLike | None = None,
    parallel: int | None = None,
    quiet: bool = False,
    **settings: Unpack[Options],
) -> Tuning:
    """Search for better settings. The same call carries on where it stopped.

    Args:
        space: A YAML file or a dict, with a list of choices or `low`, `high` and `log` for each
            setting. By default, six of the usual ones.
        trials: In all, pruned ones included.
        fresh_seeds: On which the winner and the settings that you gave are then scored.
        parallel: Trials at once.
        settings: As for `train`, and for each trial. `run_dir` is the search's folder.

    Raises:
        QfleetError, Interrupted, Terminated: As `sweep` does.
    """
    from qfleet.monitoring.display import Display
    from qfleet.sweeps import spaces, tuning

    check_platform()
    values = _values(settings, env=env, config=config)
    search = tuning.Search(values, spaces.read(space), trials, fresh_seeds)
    return search.run(parallel, Display(quiet))


def _values(settings: Mapping[str, Any], **unless_none: Any) -> dict[str, Any]:
    """By dotted key, with paths as text."""
    given = dict(settings) | {k: v for k, v in unless_none.items() if v is not None}
    return {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in flatten(given).items()}
