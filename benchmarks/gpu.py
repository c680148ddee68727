"""Checks the GPU path and measures it, in under ten minutes.

    python -m benchmarks.gpu [--breakout]

It runs the learner's tests, times the learner alone and the whole service with and without the
CUDA graph, and then times Pong to +18. `--device cpu` rehearses the same steps on a CPU.
"""

import argparse
import functools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.bench import Bench, plan_of, play
from benchmarks.common import LAUNCH, ROOT, hardware, steps_logged, watch
from learner.hardware import has_gpu

_SECONDS = 15


def learner_alone(bench: Bench) -> float:
    """Samples a second, with one reply queued behind the other as in a run."""
    batches = bench.sample()
    bench.trainer.train(batches)
    pending, replies, started = bench.trainer.begin(batches), 0, time.perf_counter()
    while time.perf_counter() - started < _SECONDS / 3:
        pending, earlier = bench.trainer.begin(batches), pending
        bench.trainer.finish(earlier)
        replies += 1
    bench.trainer.finish(pending)
    return (replies + 1) * batches.ids.size / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--breakout", action="store_true", help="Only time Breakout to 300.")
    parser.add_argument("--minutes", default="2", help="Give Pong up after these. Default: 2.")
    options = parser.parse_args()
    if options.device == "cuda" and not has_gpu():
        raise SystemExit("PyTorch finds no GPU on this machine.")
    flags = ["--config=gpu", f"--device={options.device}"]

    def run(*words: str) -> None:
        subprocess.run([sys.executable, "-m", *words], cwd=ROOT, check=True)

    def time_to(game: str, score: int, minutes: str) -> None:
        goal = [f"--env={game}", f"--target-return={score}", f"--minutes={minutes}"]
        run("benchmarks.learning", "--seeds", "1", "--", *goal, *flags, "--learner.cuda-graph")

    if options.breakout:
        return time_to("Breakout", 300, "9")
    print(hardware(), flush=True)
    run("pytest", "-q", "tests/learner/test_learner.py")
    for graph in (False, True):
        plan = plan_of(
            {"env": "Pong", "device": options.device, "learner.cuda_graph": graph}, "gpu"
        )
        bench = Bench(plan, play(plan))
        print(
            f"{bench.trainer.describe()}: {learner_alone(bench):,.0f} samples/s alone", flush=True
        )
        del bench
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "run")
            command = [*LAUNCH, "--env=Pong", *flags, f"--learner.cuda-graph={graph}"]
            speed, held = watch(
                [*command, f"--run-dir={folder}"],
                Path(scratch, "log"),
                functools.partial(steps_logged, folder),
                plan.settings.replay.warmup,
                _SECONDS,
            )
        print(f"  {speed:,.0f} steps/s with {plan.actors} actors, {held / 1e9:.1f} GB", flush=True)
    time_to("Pong", 18, options.minutes)


if __name__ == "__main__":
    main()
