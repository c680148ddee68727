"""Turns a sweep's flags into its runs, each checked before any starts."""

import collections
import dataclasses
import itertools
import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from actors.envs.names import with_sets_expanded
from qfleet.config import lists
from qfleet.config.environment import split_factory
from qfleet.config.names import digest, own_settings, slug
from qfleet.config.resolve import ResolvedConfig, resolve
from qfleet.config.schema import BUDGETS, CHANGEABLE, Settings, flatten
from qfleet.errors import QfleetError
from qfleet.results import Result
from qfleet.storage.run_dir import RunDir, find_origin
from qfleet.training.resuming import complete_result

_MOST_RUNS = 10_000
_SEEDS = ["0", "1", "2"]
_ENDS = (*BUDGETS, "target_return")
# A continued run may change these, but it is then no run of the one value or of the other.
_SHAPING = ("replay.capacity", "replay.memory_gb", "learner.precision", "eval.period", "eval.share")


@dataclass(frozen=True)
class Trial:
    """One run of the sweep."""

    config: ResolvedConfig[Settings]
    label: str
    folder: RunDir

    @property
    def log(self) -> Path:
        return self.folder.path.parent / "logs" / f"{self.folder.path.name}.log"

    def result(self) -> Result | None:
        """None unless it is whole and scored, for what is asked now."""
        return complete_result(self.folder, self.config.settings)


@dataclass(frozen=True)
class Grid:
    folder: Path
    trials: list[Trial]  # seed by seed, so that a sweep cut short covers every setting


def axes_of(values: dict[str, Any]) -> dict[str, list[Any]]:
    """The values of each setting: several if it is a list, though all of a list setting's apply."""
    axes: dict[str, list[Any]] = {}
    for typed, value in values.items():
        key = "learner.encoder" if typed == "encoder" else lists.setting_named(typed)
        if key == "env_args":
            axes[key] = _argument_sets(value)
        elif key == "env":
            axes[key] = with_sets_expanded(_choices(value))
        else:
            axes[key] = [value] if key in lists.KEYS else _choices(value)
    return axes


def _choices(value: Any) -> list[Any]:
    several = value if isinstance(value, list | tuple | range | np.ndarray) else [value]
    plain = (each.item() if isinstance(each, np.generic) else each for each in several)
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in plain]


def _argument_sets(given: Any) -> list[Any]:
    """An argument that has a list, or that a flag gives several times, is varied."""
    if isinstance(given, Mapping):
        given = [f"{name}={each!r}" for name, value in given.items() for each in _choices(value)]
    by_name = collections.defaultdict(list)
    for word in given:
        by_name[word.partition("=")[0].strip()].append(word)
    return list(itertools.islice(itertools.product(*by_name.values()), _MOST_RUNS + 1))


def expand(axes: dict[str, list[Any]]) -> Grid:
    for key in ("run_dir", "address"):
        if len(axes.get(key, [])) > 1:
            raise QfleetError(f"a sweep takes one --{key.replace('_', '-')}.")
    given_folder, seeds = axes.pop("run_dir", [""])[0], axes.pop("seed", _SEEDS)
    if not 0 < (runs := len(seeds) * math.prod(map(len, axes.values()))) <= _MOST_RUNS:
        raise QfleetError(f"that makes {runs:,} runs; a sweep takes from 1 to {_MOST_RUNS:,}.")

    varied = [key for key, values in axes.items() if len(values) > 1 and key != "env"]
    configs, labels = [], []
    for seed, *values in itertools.product(seeds, *axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        parts = [f"{key} = {getattr(chosen[key], '__name__', chosen[key])}" for key in varied]
        configs.append(config := checked(chosen | {"seed": seed}))
        labels.append(", ".join([config.env.name, *parts, f"seed {config.settings.seed}"]))

    differing = _differing(configs)
    names = [_name(config, differing) for config in configs]
    for name, times in collections.Counter(names).items():
        if times > 1:
            first, second, *_ = (label for label, n in zip(labels, names, strict=True) if n == name)
            raise QfleetError(f"two runs of the sweep are the same: ({first}) and ({second}).")
    folder = Path(given_folder or f"runs/sweep-{digest(sorted(names))}").expanduser()
    folders = _folders(folder, configs, differing)
    return Grid(folder, list(map(Trial, configs, labels, folders)))


def checked(values: dict[str, Any]) -> ResolvedConfig[Settings]:
    values = values | {"run_dir": None}
    source, factory = values.pop("config", None), split_factory(values)
    config = resolve(Settings, values, source, factory, find_origin=find_origin)
    settings = config.settings
    if settings.tensorboard:
        raise QfleetError("a sweep takes no --tensorboard; point TensorBoard at its folder.")
    if not (settings.steps or settings.minutes or settings.episodes):
        raise QfleetError("a sweep's runs need an end: give --steps, --minutes or --episodes.")
    # A run that is continued would otherwise keep those of an earlier sweep.
    return dataclasses.replace(
        config, given=[*config.given, *_ENDS, "eval.episodes", "eval.seconds"]
    )


def _differing(configs: list[ResolvedConfig[Settings]]) -> set[str]:
    """The settings that the sweep varies, of those that a continued run may change."""
    seen = collections.defaultdict(set)
    for config in configs:
        for key, value in flatten(config.settings.model_dump()).items():
            seen[config.env.name, config.preset, key].add(repr(value))
    return {key for (*_, key), values in seen.items() if len(values) > 1 and key in CHANGEABLE}


def _name(config: ResolvedConfig[Settings], also: Collection[str] = ()) -> str:
    settings = own_settings(config, also) | {"seed": None}
    return f"{slug(config.env.name)}-{digest(settings)}-seed{config.settings.seed}"


def _folders(
    sweep: Path, configs: list[ResolvedConfig[Settings]], differing: set[str]
) -> list[RunDir]:
    """Each run continues a folder of its name that fits it, or gets the next free number.

    The name leaves out what a continued run may change, so it stays as the sweep grows.
    """
    taken: set[Path] = set()
    for_each = []
    for config in configs:
        name = _name(config)
        numbered = (sweep / f"{name}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
        earlier = sweep / _name(config, differing)  # as sweeps up to 0.3.1 named it
        for path in itertools.chain([earlier] * earlier.exists(), numbered):
            if path not in taken and _fits(RunDir(path), config, differing):
                break
        taken.add(path)
        for_each.append(RunDir(path))
    return for_each


def _fits(folder: RunDir, config: ResolvedConfig[Settings], differing: set[str]) -> bool:
    """Whether continuing this folder gives the run that is asked for."""
    try:
        stored = flatten(folder.settings().model_dump())
    except QfleetError:
        return True  # it is new, or it is damaged, which its own launch will say
    asked = flatten(config.settings.model_dump())
    same = {*_SHAPING, *differing, *["actors"] * bool(asked["actors"])}
    went_further = any(
        asked[key] is not None and (stored[key] is None or stored[key] > asked[key])
        for key in _ENDS
    )
    return not went_further and all(stored.get(key) == asked[key] for key in same)
