"""Measures the replay alone: memory, sampling, and the cost of checkpoints.

    python -m benchmarks.replay --capacity 1000000 [--env Pong] [--policy RUN]

It plays a few thousand real steps, and fills the buffer twice over with fresh copies of them.
"""

import argparse
import itertools
import pickle
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

import qfleet
from benchmarks.bench import plan_of
from benchmarks.common import hardware
from learner.trainer import Trainer
from qfleet.doctor.parts import play
from qfleet.storage.checkpoints import Checkpoint, Checkpoints, Snapshot
from replay.buffer import Buffer
from replay.reply import ReplyEncoder

_PLAYED = 40_000  # steps
_INTERVAL = 40_000  # steps between two checkpoints: about 30 s of training


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="Pong")
    parser.add_argument("--capacity", type=int, default=1_000_000)
    parser.add_argument(
        "--policy", help="A run of the default preset, to play instead of random actions."
    )
    options = parser.parse_args()

    plan = plan_of({"env": options.env, "replay.capacity": options.capacity})
    settings, weights = plan.settings, options.policy and qfleet.load(options.policy).weights
    pickled = list(map(pickle.dumps, play(plan, _PLAYED, weights)))
    # Chunks reach the replay actor pickled, so each is unpickled into memory of its own.
    chunks = map(pickle.loads, itertools.cycle(pickled))

    def fill(until: int) -> None:
        while buffer.end < until:
            buffer.add(next(chunks))

    print(f"{options.env}, capacity {options.capacity:,}  ({hardware()})")
    process = psutil.Process()
    before = process.memory_info().rss
    buffer = Buffer(settings.replay, seed=0)
    for fills in (1, 1.5, 2, 3):
        fill(int(fills * options.capacity))
        grown = process.memory_info().rss - before
        print(
            f"filled {fills} times: {buffer.nbytes / len(buffer):.0f} bytes a transition by its "
            f"own count, {grown / len(buffer):.0f} by the process's memory"
        )
    encoder = ReplyEncoder(buffer, plan.trainer.obs_spec)
    seconds = timed(lambda: [len(encoder.encode(buffer.sample(6, 64)).ids) for _ in range(200)])
    print(f"sampling, decoded: {seconds / (200 * 6 * 64) * 1e6:.1f} us a sample")

    learner = Trainer(plan.trainer, "cpu").state()
    with tempfile.TemporaryDirectory() as folder:
        checkpoints = Checkpoints(Path(folder))

        def save() -> None:
            checkpoints.save(
                Checkpoint(Snapshot(learner, buffer.state(checkpoints.saved_until)), {})
            )

        print(f"checkpoint of everything: {timed(save):.2f} s")
        fill(buffer.end + _INTERVAL)
        print(f"checkpoint {_INTERVAL:,} steps later: {timed(save):.2f} s")

        def restore() -> None:
            loaded = checkpoints.load(print)
            assert loaded and loaded.snapshot.buffer  # noqa: PT018
            Buffer(settings.replay, seed=0).restore(loaded.snapshot.buffer)

        print(f"reading it back: {timed(restore):.2f} s")


if __name__ == "__main__":
    main()
