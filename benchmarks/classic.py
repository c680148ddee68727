"""Classic control: our defaults beside Stable-Baselines3 with RL Zoo's settings for each task.

    make .peers/.ready
    python -m benchmarks.classic --seeds 1 2 3

LunarLander needs `gymnasium[box2d]` in both environments, and that needs swig.

The peer trains for the zoo's steps. We then get its final score as the target, and no more steps.
Its time leaves out its evaluation; ours runs to the exit, with the target's confirmation.
"""

import argparse
import subprocess
import tempfile
import time

from benchmarks.common import LAUNCH, ROOT, hardware
from qfleet.storage.run_dir import RunDir

STEPS = {
    "CartPole-v1": 50_000,
    "Acrobot-v1": 100_000,
    "MountainCar-v0": 120_000,
    "LunarLander-v3": 100_000,
}


def compare(task: str, seed: int, python: str) -> str:
    command = [python, "-m", "benchmarks.peers.sb3_classic", task, str(STEPS[task]), str(seed)]
    started = time.time()
    ended, score = map(float, subprocess.check_output(command, cwd=ROOT).split()[-2:])
    theirs = ended - started

    with tempfile.TemporaryDirectory() as run:
        flags = [f"--env={task}", f"--steps={STEPS[task]}", f"--target-return={score}"]
        started = time.time()
        subprocess.check_output([*LAUNCH, *flags, f"--seed={seed}", f"--run-dir={run}"])
        ours, result = time.time() - started, RunDir(run).result()
    assert result is not None
    return (
        f"{task}, seed {seed}: theirs {score:.1f} in {theirs:.0f} s; ours {result.status} in "
        f"{ours:.0f} s ({ours / theirs:.2f} of it), {result.steps:,} steps, score {result.eval}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--python", default=str(ROOT / ".peers/bin/python"), help="The peer's.")
    options = parser.parse_args()
    print(hardware())
    for seed in options.seeds:
        for task in options.tasks:
            print(compare(task, seed, options.python), flush=True)


if __name__ == "__main__":
    main()
