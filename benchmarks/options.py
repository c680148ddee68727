"""What each option of the learner adds to an update, on one core or on the GPU.

    python -m benchmarks.options [--env Pong] [--device cpu]

The options take turns, and each is held against plain DQN on the same network.
"""

import argparse
import statistics
import time
from typing import Any

from benchmarks.bench import bench_of, plan_of
from benchmarks.common import hardware
from qfleet.doctor.parts import play

_PLAIN = {"loss": "huber", "dueling": False, "layer_norm": False, "average": 1}
_OPTIONS: list[dict[str, Any]] = [
    {},
    {"double": True},
    {"dueling": True},
    {"loss": "hl-gauss"},
    {"loss": "c51"},
    {"loss": "quantile"},
    {"noisy": True},
    {"munchausen": 0.9},
    {"shift": 4},
    {"network": "nature"},
    {"network": "impala"},
]
_ROUNDS, _UPDATES = 9, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="Pong")
    parser.add_argument("--device", default="auto")
    shared = vars(parser.parse_args()) | {"replay.capacity": 20_000}

    plans = {
        ", ".join(f"{key} = {value}" for key, value in option.items()) or "none": plan_of(
            shared | {"learner": _PLAIN | option}
        )
        for option in _OPTIONS
    }
    plans |= {f"--config {name}": plan_of(shared, name) for name in ("atari", "rainbow-fast")}
    chunks = play(plans["none"])
    benches = {name: bench_of(plan, chunks) for name, plan in plans.items()}
    times: dict[str, list[float]] = {name: [] for name in benches}
    for _ in range(_ROUNDS):
        for name, bench in benches.items():
            bench.trainer.train(bench.sample(1))  # brings its weights into the caches
            batches, started = bench.sample(_UPDATES), time.perf_counter()
            bench.trainer.train(batches)
            times[name].append((time.perf_counter() - started) / _UPDATES)

    print(f"{shared['env']}; {benches['none'].trainer.describe()}  ({hardware()})")
    for name, each in times.items():
        cost = statistics.median(each)
        ratio = cost / statistics.median(times["none"])
        print(f"{name:<22}{cost * 1e3:8.2f} ms an update {ratio:7.2f} times")


if __name__ == "__main__":
    main()
