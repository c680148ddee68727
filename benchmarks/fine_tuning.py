"""The steps to 475 on a changed CartPole: of a new run, and of one that starts from the usual pole.

python -m benchmarks.fine_tuning --seeds 1 2 3 --length 2 --force 5
"""

import argparse
import functools
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym

import qfleet


def pole(length: float, force: float) -> gym.Env[Any, Any]:
    env = gym.make("CartPole-v1")
    cart: Any = env.unwrapped
    cart.length, cart.polemass_length, cart.force_mag = length, cart.masspole * length, force
    return env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--length", type=float, default=2, help="Half the pole's. Usually 0.5.")
    parser.add_argument("--force", type=float, default=5, help="Of a push. Usually 10.")
    options = parser.parse_args()
    changed = functools.partial(pole, options.length, options.force)
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            train = functools.partial(
                qfleet.train, seed=seed, target_return=475, deterministic=True, quiet=True
            )
            first = train("CartPole-v1", run_dir=Path(folder, "first"))
            before = qfleet.evaluate(first, env=changed, episodes=20).mean
            often = {"period": 1000}  # so that both see the target as soon
            new = train(changed, eval=often, run_dir=Path(folder, "new"))
            tuned = train(changed, eval=often, init_from=first.run_dir, run_dir=Path(folder, "on"))
        print(
            f"seed {seed}: the usual policy scores {before:.0f}; a new run {new.status} at "
            f"{new.steps:,} steps, and a fine-tuned one {tuned.status} at {tuned.steps:,} "
            f"({tuned.steps / new.steps:.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
