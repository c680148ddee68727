"""The work that every trainer is given. A peer prints its step count until it is ended."""

import argparse

ENVS, RATIO, WARMUP, CAPACITY = 8, 8, 1000, 100_000
LR, TARGET_UPDATES, EPSILON = 1e-4, 250, 0.1


def arguments() -> tuple[str, str, int, int]:
    """The game's gymnasium id and its ROM, the batch size, and updates for a step of all games."""
    parser = argparse.ArgumentParser()
    parser.add_argument("game")
    parser.add_argument("rom")
    parser.add_argument("batch_size", type=int)
    options = parser.parse_args()
    updates = ENVS * RATIO // options.batch_size
    return f"{options.game}NoFrameskip-v4", options.rom, options.batch_size, updates
