"""The Python interface."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qfleet.config.resolve import EnvFactory, resolve
from qfleet.config.schema import Settings, TabularRun
from qfleet.errors import QfleetError
from qfleet.policy import Policy
from qfleet.results import Result
from qfleet.storage.run_dir import RunDir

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
    """
    from qfleet.monitoring.display import Display

    started, display = time.monotonic(), Display(quiet)
    factory = env if callable(env) else None
    values = {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in settings.items()}
    if env is not None:
        values["env"] = getattr(env, "__name__", "custom").strip("<>") if factory else env
    source = None if config is None else os.fspath(config)
    if tabular:
        from qfleet.training.tabular import train as train_table

        values |= {"tabular": tabular} if isinstance(tabular, dict) else {}
        return train_table(resolve(TabularRun, values, source, factory), display, started)

    resolved = resolve(Settings, values, source, factory)
    from qfleet.training.loop import train as train_network

    return train_network(resolved, display, started, encoder)


def load(
    run: str | os.PathLike[str], *, latest: bool = False, encoder: EncoderFactory | None = None
) -> Policy:
    """The best policy of a run folder, or the policy in a .safetensors file. Needs no Ray or GPU.

    Args:
        latest: Take the run's most recent policy instead.
        encoder: The function that the run was trained with, if any. Code is never stored.
    """
    folder = RunDir(run)
    if folder.path.suffix == ".safetensors" and not folder.path.is_dir():
        return Policy.read(folder.path, encoder)
    folder.manifest()
    if not folder.has_policy():
        raise QfleetError(f"{folder.path} has no policy yet.")
    return Policy.read(
        folder.best if folder.best.exists() and not latest else folder.latest, encoder
    )
