"""Turns a sweep's flags into its runs, each checked before any starts."""

import collections
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qfleet.config.names import digest, own_settings, slug
from qfleet.config.resolve import ResolvedConfig, resolve
from qfleet.config.schema import Settings, flatten
from qfleet.config.textfiles import read_yaml
from qfleet.errors import QfleetError
from qfleet.storage.run_dir import RunDir, read_json

_MOST_RUNS = 10_000
_SEEDS = ["0", "1", "2"]


@dataclass(frozen=True)
class Trial:
    """One run of the sweep."""

    config: ResolvedConfig[Settings]
    label: str
    folder: RunDir

    @property
    def log(self) -> Path:
        return self.folder.path.parent / "logs" / f"{self.folder.path.name}.log"

    def summary(self) -> dict[str, Any]:
        return read_json(self.folder.summary) if self.folder.summary.exists() else {}

    def is_done(self) -> bool:
        """Whether it has a score, for the budget that is asked for now."""
        summary, settings = self.summary(), self.config.settings
        if not summary.get("eval"):
            return False
        if summary["status"] == "target_reached":
            return read_yaml(self.folder.config)["target_return"][0] == str(settings.target_return)
        spent = [
            (summary["steps"], settings.steps),
            (summary["seconds"] / 60, settings.minutes),
            (summary["episodes"], settings.episodes),
        ]
        return summary["status"] == "finished" and any(b and used >= b for used, b in spent)


@dataclass(frozen=True)
class Grid:
    folder: Path
    trials: list[Trial]  # seed by seed, so that a sweep cut short covers every setting


def expand(flags: dict[str, list[str] | None]) -> Grid:
    axes = {key: values or ["true"] for key, values in flags.items() if values is not None}
    for key in axes.keys() & {"env", "seed"}:  # elsewhere a comma could be one of 1,000
        axes[key] = [part.strip() for part in ",".join(axes[key]).split(",") if part.strip()]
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
        parts = [f"{key} = {chosen[key]}" for key in varied]
        configs.append(config := _checked(chosen | {"seed": seed}))
        labels.append(", ".join([config.env.name, *parts, f"seed {config.settings.seed}"]))

    names = _names(configs)
    for name, times in collections.Counter(names).items():
        if times > 1:
            first, second, *_ = (label for label, n in zip(labels, names, strict=True) if n == name)
            raise QfleetError(f"two runs of the sweep are the same: ({first}) and ({second}).")
    folder = Path(given_folder or f"runs/sweep-{digest(sorted(names))}").expanduser()
    folders = [RunDir(folder / name) for name in names]
    return Grid(folder, list(map(Trial, configs, labels, folders)))


def _checked(values: dict[str, str]) -> ResolvedConfig[Settings]:
    source = values.pop("config", None)
    config = resolve(Settings, values | {"run_dir": None}, source)
    settings = config.settings
    if settings.tensorboard:
        raise QfleetError("a sweep takes no --tensorboard; point TensorBoard at its folder.")
    if not (settings.steps or settings.minutes or settings.episodes):
        raise QfleetError("a sweep's runs need an end: give --steps, --minutes or --episodes.")
    return config


def _names(configs: list[ResolvedConfig[Settings]]) -> list[str]:
    """A run keeps its name when the sweep grows. What a continued run may change, such as its
    budget, is in the name only where the sweep varies it."""
    seen = collections.defaultdict(set)
    for config in configs:
        for key, value in flatten(config.settings.model_dump()).items():
            seen[config.env.name, config.preset, key].add(value)
    varied = {key for (*_, key), values in seen.items() if len(values) > 1}
    return [
        f"{slug(config.env.name)}-{digest(own_settings(config, varied) | {'seed': None})}"
        f"-seed{config.settings.seed}"
        for config in configs
    ]
