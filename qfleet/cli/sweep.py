"""The flags of `qfleet sweep` and `qfleet tune`."""

import argparse
import contextlib

from qfleet.api import training
from qfleet.cli.flags import Parser, count
from qfleet.config.schema import Settings
from qfleet.errors import Interrupted, Terminated

_SWEEP = """Train every combination of games, seeds and settings, and report on them all:

  qfleet sweep --env Pong Breakout --seed 1 2 3 --learner.loss hl-gauss c51 --run-dir runs/losses

Any flag of a training run takes several values, --config too. --env also takes the sets atari-5,
atari-26 and atari-57. The seeds are 0, 1 and 2 unless you give them. --run-dir is the sweep's
folder. The same command carries on where it stopped."""

_TUNE = """Search for better settings with Optuna, and write the best as a config file:

  qfleet tune --env Acrobot --steps 30000 --trials 30 --run-dir runs/search

The flags of a training run hold for each trial, unless the space varies them. --run-dir is the
search's folder. The same command carries on where it stopped."""


def _parser(command: str, description: str) -> Parser:
    parser = Parser(
        f"qfleet {command}", description, usage=f"qfleet {command} --env NAME [options]"
    )
    parser.add_argument(
        "--parallel", type=count(1, 10_000), help="Runs at once. Default: as many as fit."
    )
    return parser


def sweep(words: list[str]) -> None:
    """Train games by seeds by settings, as many at once as fit."""
    parser = _parser("sweep", _SWEEP)
    parser.add_argument("--dry-run", action="store_true", help="List the runs, and start none.")
    parser.add_settings(Settings, several=True)
    for alias, key in (("--envs", "env"), ("--seeds", "seed")):
        hidden = argparse.SUPPRESS
        parser.add_argument(
            alias, dest=key, nargs="+", action="extend", default=hidden, help=hidden
        )
    options = parser.read(words or ["--help"])
    for key, values in options.items():
        if key in ("env", "seed"):  # elsewhere a comma could be one of 1,000
            options[key] = [part.strip() for part in ",".join(values).split(",") if part.strip()]
        elif values == []:  # a bare switch
            options[key] = ["true"]
    with contextlib.suppress(Interrupted, Terminated):
        training.sweep(**options)


def tune(words: list[str]) -> None:
    """Search for better settings, and score the winner on fresh seeds."""
    parser = _parser("tune", _TUNE)
    parser.add_argument("--space", help="A YAML file. Default: six of the usual settings.")
    parser.add_argument("--trials", type=count(1, 100_000), default=30, help="Default: 30.")
    parser.add_argument(
        "--fresh-seeds", type=count(1, 1000), default=3, help="That score the winner. Default: 3."
    )
    parser.add_settings(Settings)
    options = parser.read(words or ["--help"])
    with contextlib.suppress(Interrupted, Terminated):
        training.tune(**options)
