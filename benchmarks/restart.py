"""Times a resume and a stop of a real run whose replay is full, and what checkpoints cost it.

    python -m benchmarks.restart --transitions 1000000

A short Pong run is played first, and its checkpoint is filled up with copies of its own chunks.
"""

import argparse
import itertools
import subprocess
import tempfile
import time

import numpy as np

from benchmarks.common import LAUNCH, hardware, memory, rows, wait_until
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings
from qfleet.storage.checkpoints import Checkpoint, Checkpoints, Snapshot
from qfleet.storage.run_dir import RunDir
from replay.buffer import Buffer

_PERIOD = 30  # the default seconds between checkpoints


def inflate(run: RunDir, transitions: int) -> None:
    settings = resolve(Settings, {}, str(run.config)).settings.replay
    checkpoints, buffer = Checkpoints(run.checkpoints), Buffer(settings, seed=0)
    small = checkpoints.load(print)
    assert small is not None
    assert small.snapshot.buffer is not None
    chunks = itertools.cycle(small.snapshot.buffer.chunks.values())
    while buffer.end < transitions:
        buffer.add(next(chunks))
    learner = small.snapshot.learner
    learner["samples"] = learner["samples"].copy()
    learner["samples"][...] = (buffer.end - settings.warmup) * settings.ratio
    Checkpoints(run.checkpoints).save(Checkpoint(Snapshot(learner, buffer.state()), {}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transitions", type=int, default=1_000_000)
    transitions = parser.parse_args().transitions

    with tempfile.TemporaryDirectory() as folder:
        run = RunDir(folder)
        command = [*LAUNCH, "--run-dir", folder, "--replay.capacity", str(transitions)]
        command += ["--env", "Pong", "--eval.share", "0", "--minutes", "60"]

        def launch(period: int) -> "subprocess.Popen[bytes]":
            flags = ["--checkpoint-seconds", str(period)]
            return subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL)

        def training(beyond: int) -> bool:
            return any(row["step"] > beyond and "losses/td_loss" in row for row in rows(run.path))

        with launch(1000) as first:
            wait_until(lambda: training(5000))
            first.terminate()
        inflate(run, transitions)

        print(f"Pong, {transitions:,} transitions  ({hardware()})")
        started = time.time()
        with launch(2) as second:
            wait_until(lambda: training(transitions))
            print(f"training again {time.time() - started:.1f} s after the command")
            time.sleep(15)  # for the learner's frame cache to fill
            often = speed(run)
            print(f"all processes hold {memory(second.pid) / 1e9:.2f} GB")
            second.terminate()
        with launch(1000) as third:
            reached = rows(run.path)[-1]["step"]
            wait_until(lambda: training(reached + 2000))
            never = speed(run)
            started = time.time()
            third.terminate()
        ended, saved = time.time(), run.latest.stat().st_mtime
        print(f"SIGTERM: saved after {saved - started:.1f} s, gone after {ended - started:.1f} s")
        cost = (1 - often / never) * 2 / _PERIOD
        print(
            f"{never:,.0f} steps/s without checkpoints, {often:,.0f} with one every 2 s: "
            f"{cost:.1%} at one every {_PERIOD} s"
        )


def speed(run: RunDir) -> float:
    """Steps per second over the next half minute."""
    time.sleep(3)
    first = len(rows(run.path))
    time.sleep(30)
    seen = rows(run.path)[first:]
    return float(np.polyfit([row["seconds"] for row in seen], [row["step"] for row in seen], 1)[0])


if __name__ == "__main__":
    main()
