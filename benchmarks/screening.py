"""Tells which of several changes to the recipe help, from far fewer runs than one sweep for each.

    python -m benchmarks.screening --run-dir runs/screen learner.batch_size=64 replay.n_step=8 ...

Each run has about half of the changes, in an orthogonal design (Plackett and Burman 1946), so every
run counts toward every change. A run's figure is the area under its human-normalised training
curve, as a share of its game's mean. The same command carries on, and more `--rounds` add runs.
"""

import argparse
from pathlib import Path

import numpy as np

import qfleet
from qfleet.reports.aggregates import Estimate
from qfleet.reports.records import RunRecord
from qfleet.results import t_quantile

# The only games that a recipe may be tuned on.
GAMES = "Pong Breakout Boxing Freeway MsPacman Seaquest BattleZone Amidar Frostbite UpNDown"


def design(changes: int, rng: np.random.Generator) -> np.ndarray:
    """[runs, changes]: whether a run has a change. Each draw confounds other interactions."""
    signs = np.ones((1, 1))
    while len(signs) <= changes:
        signs = np.kron([[1, 1], [1, -1]], signs)
    columns = 1 + rng.permutation(len(signs) - 1)[:changes]
    return signs[:, columns] * rng.choice([-1, 1], changes) > 0


def effects(has: np.ndarray, areas: np.ndarray) -> list[Estimate]:
    """Each change's gain, from `has` [games, runs, changes] and `areas` [games, runs]."""
    shares = (areas / areas.mean(axis=1, keepdims=True) - 1).ravel()
    centred = np.concatenate(has - 0.5)
    gains = np.linalg.lstsq(centred, shares)[0]
    freedom = len(shares) - len(areas) - len(gains)
    if freedom < 1:
        return [Estimate(gain, None) for gain in gains]
    spread = np.linalg.norm(shares - centred @ gains) / freedom**0.5
    half = t_quantile(0.975, freedom) * spread * 2 / len(shares) ** 0.5
    return [Estimate(gain, (gain - half, gain + half)) for gain in gains]


def area(run: Path) -> float:
    """The mean of the training curve over the run's steps, where 0 is random play."""
    record = RunRecord.read(run)
    if not len(record.training):
        raise SystemExit(f"no episode ended in {run}; give more --steps")
    steps, _, returns = record.training.T
    return record.normalise(np.average(returns, weights=np.diff(steps, prepend=0))) or 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", nargs="+", metavar="SETTING=VALUE")
    parser.add_argument("--games", nargs="+", default=GAMES.split(), choices=GAMES.split())
    parser.add_argument("--preset", default="atari")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=1, help="Designs, and seeds, for each game.")
    parser.add_argument("--run-dir", type=Path, required=True)
    options = parser.parse_args()
    changes = np.array([change.replace("=", ": ", 1) for change in options.changes])
    options.run_dir.mkdir(parents=True, exist_ok=True)

    def areas_of(game: str, seed: int, has: np.ndarray) -> list[float]:
        files = [options.run_dir / f"{game}-{seed}-{row}.yaml" for row in range(len(has))]
        common = [f"preset: {options.preset}", "deterministic: true", "eval.share: 0"]
        for file, row in zip(files, has, strict=True):
            file.write_text("\n".join([*common, *changes[row], ""]))
        results = qfleet.sweep(
            game, seeds=[seed], config=files, steps=options.steps, run_dir=options.run_dir / "runs"
        )
        return [area(result.run_dir) for result in results]

    designs, areas = [], []
    for seed in range(options.rounds):
        for game in options.games:
            designs.append(design(len(changes), np.random.default_rng([seed, *game.encode()])))
            areas.append(areas_of(game, seed, designs[-1]))
    found = effects(np.array(designs), np.array(areas))
    for change, (gain, ci95) in zip(options.changes, found, strict=True):
        interval = " (95%: {:+.0%} to {:+.0%})".format(*ci95) if ci95 else ""
        print(f"{change}: {gain:+.0%}{interval}")


if __name__ == "__main__":
    main()
