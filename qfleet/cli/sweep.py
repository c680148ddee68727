"""The flags of `qfleet sweep`."""

import argparse

from qfleet.cli.flags import Parser, count
from qfleet.config.schema import Settings

_DESCRIPTION = """Train every combination of games, seeds and settings, and report on them all:

  qfleet sweep --env Pong Breakout --seed 1 2 3 --learner.loss hl-gauss c51 --run-dir runs/losses

Any flag of a training run takes several values, --config too. The seeds are 0, 1 and 2 unless you
give them. --run-dir is the sweep's folder. The same command carries on where it stopped."""


def sweep(words: list[str]) -> None:
    """Train games by seeds by settings, as many at once as fit."""
    parser = Parser("qfleet sweep", _DESCRIPTION, usage="qfleet sweep --env NAME... [options]")
    parser.add_argument(
        "--parallel", type=count(1, 10_000), help="Runs at once. Default: as many as fit."
    )
    parser.add_argument("--dry-run", action="store_true", help="List the runs, and start none.")
    parser.add_settings(Settings, several=True)
    for alias, key in (("--envs", "env"), ("--seeds", "seed")):
        hidden = argparse.SUPPRESS
        parser.add_argument(
            alias, dest=key, nargs="+", action="extend", default=hidden, help=hidden
        )
    options = parser.read(words or ["--help"])
    parallel, dry_run = options.pop("parallel"), options.pop("dry_run")
    from qfleet.sweep import driver, grid

    driver.run(grid.expand(options), parallel, dry_run)
