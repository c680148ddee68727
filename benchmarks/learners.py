"""What a second learner is worth where the learner is the limit, beside a second thread.

python -m benchmarks.learners [--seconds 40] [-- other settings of the run]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import LAUNCH, hardware, rows, wait_until

_WARMUP = 1000
_WORK = [
    *("--env=BattleZone", "--learner.network=nature", "--learner.batch-size=256"),
    *("--replay.ratio=32", f"--replay.warmup={_WARMUP}", "--eval.share=0", "--device=cpu"),
]


def samples_a_second(flags: list[str], seconds: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")

        def marks() -> dict[int, float]:
            """When each count of samples was first logged."""
            logged = [row for row in reversed(rows(run)) if row.get("replay/ratio")]
            return {round(r["replay/ratio"] * (r["step"] - _WARMUP)): r["seconds"] for r in logged}

        command = [*LAUNCH, *flags, f"--run-dir={run}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda: marks() or process.poll() is not None)
                time.sleep(seconds)
                found = marks()
            finally:
                process.terminate()
    return float(np.polyfit(list(found.values()), list(found), 1)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40, help="Timed, for each.")
    parser.add_argument("words", nargs="*", help="qfleet's own arguments, after --")
    options, speeds = parser.parse_args(), []
    print(f"{' '.join(_WORK + options.words)}  ({hardware()})")
    for learners, threads in ((1, 1), (1, 2), (2, 1)):
        fleet = [f"--learners={learners}", f"--learner.threads={threads}"]
        speeds.append(samples_a_second([*_WORK, *options.words, *fleet], options.seconds))
        times = speeds[-1] / speeds[0]
        print(f"{' '.join(fleet)}: {speeds[-1]:,.0f} samples/s, {times:.2f} times", flush=True)


if __name__ == "__main__":
    main()
