"""A run as something to send: its flags, its name and its code."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from qfleet.config.layers import PRESETS
from qfleet.config.names import digest, own_settings, slug
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings, flatten
from qfleet.errors import QfleetError

TEMPLATES = PRESETS / "cluster"


@dataclass(frozen=True)
class Job:
    name: str  # the same for the same run, so that sending it again continues it
    env: str
    flags: list[str]  # they need no file of the sender's

    @classmethod
    def prepare(
        cls, values: dict[str, Any], source: str | None, gpu: bool
    ) -> tuple[Self, str | None]:
        """Check the settings here, before anything is sent. Also returns the folder asked for."""
        run_dir = values.pop("run_dir", None)
        config = resolve(Settings, values, source, gpu=gpu)
        settings = flatten(config.settings.model_dump())
        for key in ("address", "tensorboard"):
            if settings[key]:
                raise QfleetError(f"a submitted run takes no --{key}.")

        name = f"{slug(config.env.name)}-{digest(own_settings(config))}"
        return cls(name, config.env.name, config.flags()), run_dir or settings["run_dir"]

    def command(self, python: str, run_dir: str) -> list[str]:
        return [python, "-m", "qfleet", *self.flags, f"--run-dir={run_dir}"]

    def stage(self, folder: Path) -> None:
        """Copy our code, and the user's environment, to where `python -m qfleet` finds them."""
        from qfleet.backends import runtime

        own = runtime.own_module(self.env)
        for path in filter(
            None, [*(runtime.ROOT / name for name in runtime.PACKAGES), PRESETS, own]
        ):
            if path.is_dir():
                shutil.copytree(
                    path, folder / path.name, ignore=shutil.ignore_patterns("__pycache__")
                )
            else:
                shutil.copy(path, folder)
