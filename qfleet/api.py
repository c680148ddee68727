"""The Python interface."""

import dataclasses
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qfleet.config.environment import EnvFactory
from qfleet.config.resolve import resolve
from qfleet.config.schema import Common, Settings, TabularRun
from qfleet.errors import QfleetError, check_platform
from qfleet.policy import Policy
from qfleet.results import Result
from qfleet.storage.run_dir import RunDir, find_run

if TYPE_CHECKING:
    import torch

EncoderFactory = Callable[[], "torch.nn.Module"]


def train(
    env: str | EnvFactory | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    encoder: EncoderFactory | None = None,
    tabular: bool | dict[str, Any] = False,
    quiet: bool = False,
    **settings: Any,
) -> Result:
    """Train as the command line does, and return the summary.

    Args:
        env: A name, or a function that returns a new gymnasium environment.
        config: A preset's name or a YAML file.
        encoder: A function that returns a torch module to use instead of the convolutions. It
            is given scaled floats, [B, 4, 84, 84] or [B, features], and returns [B, anything].
        tabular: Learn a table rather than a network. A dict in its place sets that section too.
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
    if hasattr(env, "step") and not isinstance(env, type):
        raise QfleetError(
            "a run plays many environments at once, so pass a function that makes a new one, such "
            "as its class, instead of an instance."
        )
    factory = env if callable(env) else None
    values = {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in settings.items()}
    if env is not None:
        values["env"] = getattr(env, "__name__", "custom").strip("<>") if factory else env
    source = None if config is None else os.fspath(config)
    if isinstance(tabular, dict):
        values["tabular"] = tabular
    schema: type[Common] = TabularRun if tabular or tabular == {} else Settings
    if encoder and schema is TabularRun:
        raise QfleetError("a table takes no encoder.")
    resolved = resolve(schema, values, source, factory, find_run, encoder is not None)
    from qfleet.training import driver

    return driver.train(resolved, display, started, encoder)


def load(
    run: str | os.PathLike[str], *, latest: bool = False, encoder: EncoderFactory | None = None
) -> Policy:
    """The best policy of a run folder, or the policy in a .safetensors file. Needs no Ray or GPU.

    Args:
        latest: Take the run's most recent policy instead.
        encoder: The function that the run was trained with, if any. Code is never stored.
    """
    folder = RunDir(run)
    path = folder.path
    if path.suffix != ".safetensors" or path.is_dir():
        folder.stored()
        if not folder.policies():
            raise QfleetError(f"{path} has no policy yet.")
        path = folder.latest if latest else folder.policies()[-1]
    policy = Policy.read(path)
    if policy.network.custom != (encoder is not None):
        how = "with an encoder of your own" if policy.network.custom else "without an `encoder`"
        raise QfleetError(f"{path} was trained {how}; call qfleet.load the same way.")
    return dataclasses.replace(policy, network=dataclasses.replace(policy.network, encoder=encoder))
